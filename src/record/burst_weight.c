/* A burst's native pace has two parts: what its code must cost, and the stalls that made it slower
 * in the cache than the cache's own work explains, such as cache misses and slow instructions. */
#include "record/burst_weight.h"

/* The constants are fitted to exact counts of 13 workloads on one AMD machine, and
 * bench/pgo_bench.py tells how well they still do. */

/* The native pace. Only ratios matter to a profile, so a branch costs 1. */
static const double INSTRUCTION_COST = 0.15, NEW_RANGE_COST = 13, STALL_COST = 4.4;
static const double WHOLE_BURST_PACE = 4.4; /* a burst at this pace is kept whole */

/* The cache's own work, of which logging a branch is 1. */
static const double NEW_RANGE_WORK = 58, INDIRECT_WORK = 1.7, CHECK_STEP_WORK = 0.17;
static const double NS_PER_WORK = 1.85;

enum { SEEN_BITS = 16 };

/* For each taken branch. */
struct burst_traits {
    double instructions;
    double new_ranges; /* of code between two branches, met for the first time and so cold */
    double indirect;   /* jumps, calls and returns */
    double check_steps;
    double ns;
};

static struct burst_traits traits_of(const struct burst *burst)
{
    u64 seen[(1 << SEEN_BITS) / 64] = {0};
    u64 instructions = 0, new_ranges = 0, indirect = 0, start = 0;
    for (const struct taken_branch *branch = burst->branches;
         branch < burst->branches + burst->count; start = branch++->to) {
        instructions += branch->instructions;
        indirect += branch->kind >= BRANCH_INDIRECT_JUMP;
        size_t bit = (branch->from ^ start << 24) * 0x9e3779b97f4a7c15 >> (64 - SEEN_BITS);
        if (!(seen[bit / 64] >> bit % 64 & 1)) {
            seen[bit / 64] |= UINT64_C(1) << bit % 64;
            new_ranges++;
        }
    }
    double count = (double)burst->count;
    return (struct burst_traits){instructions / count, new_ranges / count, indirect / count,
                                 burst->check_steps / count, burst->cache_ns / count};
}

double burst_weight(const struct burst *burst)
{
    if (!burst->count)
        return 0;
    struct burst_traits traits = traits_of(burst);
    double work = 1 + NEW_RANGE_WORK * traits.new_ranges + INDIRECT_WORK * traits.indirect +
                  CHECK_STEP_WORK * traits.check_steps;
    double stall = MAX(traits.ns / work - NS_PER_WORK, 0);
    return WHOLE_BURST_PACE / (1 + INSTRUCTION_COST * traits.instructions +
                               NEW_RANGE_COST * traits.new_ranges + STALL_COST * stall);
}
