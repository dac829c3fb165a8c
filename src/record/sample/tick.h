/* Word that a thread has used another period of CPU time, and is due for a sample. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

struct tick {
    pid_t pid, tid;
    u32 periods; /* above 1 when perfloom has fallen behind */
};

typedef VEC(struct tick) tick_vec;

/* Keeps one tick for each thread. */
MUST_CHECK static inline struct error *ticks_add(tick_vec *ticks, struct tick added)
{
    vec_for_each (tick, ticks) {
        if (tick->tid == added.tid) {
            tick->periods += added.periods;
            return NULL;
        }
    }
    return vec_push(ticks, added);
}
