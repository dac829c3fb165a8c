/* Loads and saves profiles in whichever format the content or the settings say. */
#pragma once

#include "pgo/files/bolt_profile.h"

struct profile_origin {
    enum profile_format format; /* FORMAT_EXTBINARY stands for both of LLVM's binary ones */
    u32 gcov_version;
    struct bolt_headings bolt;
};

/* Fills an empty profile from a file for clang, gcc or BOLT. */
MUST_CHECK struct error *sample_profile_read(struct sample_profile *profile, const char *path,
                                             struct profile_origin *origin);
/* Adds `more`, which came from `source`, unless the two are of different kinds. */
MUST_CHECK struct error *sample_profile_join(struct sample_profile *profile,
                                             const struct sample_profile *more, const char *source);
/* Fills an empty profile with the weighted sum of the settings' profiles, and prepares the
 * described binaries for post-processing it. */
MUST_CHECK struct error *sample_profile_load(struct sample_profile *profile,
                                             struct binary_list binaries,
                                             const struct profgen_settings *settings);

MUST_CHECK struct error *sample_profile_save(const struct sample_profile *profile,
                                             struct binary_list binaries,
                                             const struct profgen_settings *settings,
                                             const char *path, struct warnings *notes);
/* As they are, for BOLT, or as an order for a linker. */
MUST_CHECK struct error *counters_save(const struct counters *counters,
                                       const struct profiled_binary *binary, const char *path,
                                       struct warnings *notes);
