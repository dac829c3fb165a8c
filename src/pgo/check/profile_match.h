/* How much of a profile a compiler, or BOLT, would find again in the code of some binaries. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/check/line_weights.h"
#include "pgo/files/profile_files.h"

struct mismatch {
    double weight;
    u64 heaviest;
    u32 name; /* of the function that has that much of it */
};

struct profile_match {
    struct mismatch missing; /* of functions that no binary has */
    struct mismatch moved;   /* of the other functions' places that it does not have */
};

/* The binaries were opened for the profile's format, and but for BOLT's are described and have all
 * their probes read. */
MUST_CHECK struct error *profile_match(const struct sample_profile *profile,
                                       const struct profile_origin *origin,
                                       const struct line_weights *weights,
                                       struct binary_list binaries, struct profile_match *match);
