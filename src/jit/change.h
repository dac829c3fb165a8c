/* One thing that happens to code: what the public calls and batches make, and the outputs take. */
#pragma once

#include "common.h"

/* Batches store these numbers. */
enum change_kind {
    CHANGE_LOAD = 1,
    CHANGE_MOVE = 2,
    CHANGE_UNLOAD = 3,
    CHANGE_PATCH = 4,
    CHANGE_DEOPTIMIZE = 5
};

/* These enclose the tier, after a function's name. */
#define TIER_OPENING " [tier "
#define TIER_CLOSING "]"

struct change {
    enum change_kind kind;
    uint64_t old_address, old_size;        /* the code that any but a load acts on */
    struct perfloom_jit_function function; /* of a load or move, with both addresses filled in */
    const void *patch;                     /* `old_size` bytes */
    const char *reason;                    /* of a deoptimization; may be NULL */

    /* Set by plj_change_check(). */
    uint32_t eh_frame_size, fde_count; /* of the unwind data as it will be written */
    bool has_room_for_perf;
    uint32_t records_size;
};

static inline bool has_function(const struct change *change)
{
    return change->kind == CHANGE_LOAD || change->kind == CHANGE_MOVE;
}

static inline bool has_tier(const struct perfloom_jit_function *function)
{
    return function->tier && *function->tier;
}
