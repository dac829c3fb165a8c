/* How often each range of straight-line code ran and each branch was taken, in each calling
 * context: all that a profile needs from any input. LLVM calls it an unsymbolized profile. */
#pragma once

#include "base/warnings.h"
#include "pgo/binary/instruction_map.h"
#include "pgo/model/path_trie.h"
#include "pgo/model/tally.h"

enum context_kind {
    CONTEXTS_NONE,
    CONTEXTS_OF_FRAMES, /* the callers' frames, and then the function at place 0 */
    CONTEXTS_OF_CALLS,  /* the offsets of the call instructions; for binaries with probes */
};

struct counter {
    u32 context;
    bool is_branch;
    code_offset from, to; /* a range includes both */
    u64 count;
};
typedef VEC(struct counter) counter_vec;

/* All zeros is empty. */
struct counters {
    enum context_kind kind;
    struct path_trie contexts;
    counter_vec all;
    bool knows_inlining; /* the files do not say which contexts the binary had inlined */
    /* For BOLT: the branches after which a range was counted. Empty if that is true of all, or not
     * known. */
    counter_vec followed;
};

/* Sorts by context, with ranges first and then by address, and adds up equal ones. */
MUST_CHECK struct error *counters_sort(counter_vec *counters, size_t context_count);
void counters_free(struct counters *counters);

/* The sorted counters of one context. All zeros comes before the first group. */
struct counter_group {
    u32 context;
    const struct counter *ranges, *branches, *end;
};

bool counters_next_group(const counter_vec *counters, struct counter_group *group);
/* For a loop over the groups. */
void counters_show_progress(const counter_vec *counters, const struct counter_group *group,
                            const char *activity, struct warnings *warnings);

/* Code in [start, end) whose instructions all ran `count` times. */
struct stretch {
    code_offset start, end;
    u64 count;
};

/* Turns overlapping ranges into disjoint stretches. All zeros is an empty one, and it can be used
 * again. */
struct coverage {
    VEC(struct stretch) ranges, open, stretches;
};

MUST_CHECK struct error *coverage_add(struct coverage *coverage, struct stretch range);
MUST_CHECK struct error *coverage_add_group(struct coverage *coverage,
                                            const struct counter_group *group);
/* Replaces `stretches` with what was added, by address. A range of count 0 still covers its code.
 */
MUST_CHECK struct error *coverage_finish(struct coverage *coverage);
void coverage_free(struct coverage *coverage);
