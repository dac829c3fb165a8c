/* Loads and saves profiles in whichever format the content or the settings say. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"
#include "pgo/model/sample_profile.h"

/* Adds `more`, which came from `source`, unless the two are of different kinds. */
MUST_CHECK struct error *sample_profile_join(struct sample_profile *profile,
                                             const struct sample_profile *more, const char *source);
/* Fills an empty profile with the sum of the files, and prepares the described binaries for
 * post-processing it. */
MUST_CHECK struct error *sample_profile_load(struct sample_profile *profile,
                                             struct binary_list binaries, const text_vec *paths);

MUST_CHECK struct error *sample_profile_save(const struct sample_profile *profile,
                                             struct binary_list binaries,
                                             const struct profgen_settings *settings,
                                             const char *path);
/* As they are, or for BOLT. */
MUST_CHECK struct error *counters_save(const struct counters *counters,
                                       const struct profiled_binary *binary, const char *path);
