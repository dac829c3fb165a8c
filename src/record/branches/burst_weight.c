/* A burst's native pace follows from how much longer it took in the cache than the cache's own work
 * explains. The model has only products and no thresholds, so a processor that is faster or slower
 * throughout changes all weights alike. */
#include "record/branches/burst_weight.h"

#include <math.h>

/* These are fitted to exact counts of nine programs on one AMD machine, and bench/pgo_bench.py
 * tells how well they still do. First the cache's own work, of which logging a branch is 1. */
static const double NEW_RANGE_WORK = 126, CHECK_STEP_WORK = 0.39;
/* That work runs beside the program's and hides part of it, which these three make up for. */
static const double SLOWNESS_EXPONENT = 1.3, INSTRUCTION_COST = 0.077, SURPRISE_COST = 4.5;

static const double WHOLE_BURST_PACE = 3; /* a burst at this pace is kept whole */
static const double LEAST_SHARE = 0.02, LARGEST_SHARE = 4;

enum { SEEN_BITS = 16, PREDICTOR_BITS = 14, HISTORY_LENGTH = 16 };
static const u64 GOLDEN_RATIO = 0x9e3779b97f4a7c15;

/* For each taken branch. */
struct burst_traits {
    double instructions;
    double new_ranges; /* of code between two branches, met for the first time and so cold */
    double surprises;  /* to a branch predictor */
    double check_steps;
    double ns;
};

/* Expects whatever followed the same few branches last time. */
struct predictor {
    u64 history;
    u8 expected[1 << PREDICTOR_BITS];
};

static bool is_surprised(struct predictor *predictor, const struct taken_branch *branch)
{
    u64 identity = (branch->from ^ branch->to << 20) * GOLDEN_RATIO;
    u8 *expected = &predictor->expected[predictor->history * GOLDEN_RATIO >> (64 - PREDICTOR_BITS)];
    u8 tag = (u8)(identity >> 56), former = *expected;
    *expected = tag;
    predictor->history = predictor->history << 64 / HISTORY_LENGTH ^ identity >> 48;
    return former != tag;
}

static struct burst_traits traits_of(const struct burst *burst)
{
    u64 seen[(1 << SEEN_BITS) / 64] = {0};
    struct predictor predictor = {0};
    u64 instructions = 0, new_ranges = 0, surprises = 0, start = 0;
    for (const struct taken_branch *branch = burst->branches;
         branch < burst->branches + burst->count; start = branch++->to) {
        instructions += branch->instructions;
        surprises += is_surprised(&predictor, branch);
        size_t bit = (branch->from ^ start << 24) * GOLDEN_RATIO >> (64 - SEEN_BITS);
        if (!(seen[bit / 64] >> bit % 64 & 1)) {
            seen[bit / 64] |= UINT64_C(1) << bit % 64;
            new_ranges++;
        }
    }
    double count = (double)burst->count;
    return (struct burst_traits){instructions / count, new_ranges / count, surprises / count,
                                 burst->check_steps / count, burst->cache_ns / count};
}

double burst_weight(const struct burst *burst)
{
    if (!burst->count)
        return 0;
    struct burst_traits traits = traits_of(burst);
    double work = 1 + NEW_RANGE_WORK * traits.new_ranges + CHECK_STEP_WORK * traits.check_steps;
    double hidden = 1 + INSTRUCTION_COST * traits.instructions + SURPRISE_COST * traits.surprises;
    double pace = pow(traits.ns / work, SLOWNESS_EXPONENT) * hidden;
    return MIN(MAX(WHOLE_BURST_PACE / pace, LEAST_SHARE), LARGEST_SHARE);
}
