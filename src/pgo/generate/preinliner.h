/* Decides ahead of the compiler which calls it should inline, callers first. The contexts of those
 * calls stay; all others are merged into their functions' base profiles. */
#pragma once

#include "pgo/generate/code_sizes.h"
#include "pgo/model/profile_summary.h"

/* `sizes` is used only with the setting `use_context_cost`. */
MUST_CHECK struct error *preinline(struct sample_profile *profile, const struct code_sizes *sizes,
                                   const struct profile_summary *summary, u64 cold_count,
                                   const struct profgen_settings *settings);
