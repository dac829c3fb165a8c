/* How a profile's counts are distributed, from which compilers tell hot code from cold. */
#pragma once

#include "pgo/model/sample_profile.h"

enum { CUTOFF_COUNT = 16, CUTOFF_SCALE = 1000000 };

/* The `how_many` highest counts, the lowest of which is `count`, hold this share of the total. */
struct summary_cutoff {
    u32 per_million;
    u64 count, how_many;
};

struct profile_summary {
    u64 total, highest_count, highest_head, count_count, function_count;
    struct summary_cutoff cutoffs[CUTOFF_COUNT];
};

/* The contexts of one function are added up first. */
MUST_CHECK struct error *profile_summarize(const struct sample_profile *profile,
                                           struct profile_summary *summary);
/* At the first cutoff that is no lower than `per_million`. */
u64 summary_count_at(const struct profile_summary *summary, i64 per_million);

/* The lowest average body count among the densest functions that hold that share of the samples. */
MUST_CHECK struct error *profile_density(const struct sample_profile *profile, i64 per_million,
                                         double *density);
