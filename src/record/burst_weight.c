#include "record/burst_weight.h"

#include "base/map.h"

enum { TABLE_BITS = 12, HISTORY_SHIFT = 8 };

/* In nanoseconds for each taken branch. Only their ratios matter to a profile. They are fitted to
 * exact counts of five programs; bench/pgo_bench.py tells how well they still do. */
static const double COLD_SLOWDOWN = 68;   /* of a burst in which every branch is new */
static const double CACHE_OVERHEAD = 0.8; /* of logging */
static const double INSTRUCTION_COST = 0.02;
static const double SURPRISE_COST = 15;
static const double WHOLE_BURST_PACE = 2.4; /* a burst at this pace is kept whole */
static const double LARGEST_SHARE = 4;

/* As shares of the taken branches. */
struct burst_traits {
    double instructions;
    double new_branches; /* met for the first time in the burst */
    double surprises;    /* the same eight branches had been followed by another one last time */
};

static size_t slot_of(u64 key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - TABLE_BITS);
}

static struct burst_traits traits_of(const struct burst *burst)
{
    u16 seen[1 << TABLE_BITS] = {0};
    struct {
        u16 history, next;
    } followers[1 << TABLE_BITS] = {0};
    u64 instructions = 0, new_branches = 0, surprises = 0, history = 0;
    for (const struct taken_branch *branch = burst->branches;
         branch < burst->branches + burst->count; branch++) {
        u64 id = hash_pair(branch->from, branch->to);
        instructions += branch->instructions;
        new_branches += seen[slot_of(id)] != (u16)id;
        seen[slot_of(id)] = (u16)id;

        __auto_type follower = &followers[slot_of(history)];
        u16 history_tag = (u16)(history >> 48);
        surprises += (follower->history == history_tag) & (follower->next != (u16)id);
        follower->history = history_tag;
        follower->next = (u16)id;
        history = history << HISTORY_SHIFT ^ id;
    }
    double count = (double)burst->count;
    return (struct burst_traits){instructions / count, new_branches / count, surprises / count};
}

double burst_weight(const struct burst *burst)
{
    if (!burst->count)
        return 0;
    struct burst_traits traits = traits_of(burst);
    double warm =
        (double)burst->cache_ns / burst->count / (1 + COLD_SLOWDOWN * traits.new_branches);
    double pace = MAX(warm - CACHE_OVERHEAD, 0) + INSTRUCTION_COST * traits.instructions +
                  SURPRISE_COST * traits.surprises;
    return MIN(WHOLE_BURST_PACE / pace, LARGEST_SHARE);
}
