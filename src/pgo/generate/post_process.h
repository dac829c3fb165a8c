/* What happens to a profile between counting and writing: pre-inlining, merging and trimming of
 * cold contexts, nesting, and dropping functions whose names are ambiguous. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/model/sample_profile.h"

/* The binaries are described, their sampled functions are marked and their probes are read. */
MUST_CHECK struct error *post_process(struct sample_profile *profile, struct binary_list binaries,
                                      const struct profgen_settings *settings);
