/* Threads that share out the items of one job at a time. All zeros has none yet; they start when a
 * job first has work for them. It must not move. */
#pragma once

#include <pthread.h>

#include "base/vec.h"

struct crew {
    VEC(pthread_t) threads;
    pthread_mutex_t lock;
    pthread_cond_t has_work, is_done;
    void (*work)(void *context, size_t index);
    void *context;
    size_t count, taken, finished;
    bool is_closing;
};

/* Calls `work` for each index below `count`, on the calling thread and up to `helpers` others, and
 * returns when all are done. */
void crew_run(struct crew *crew, size_t helpers, size_t count,
              void (*work)(void *context, size_t index), void *context);
void crew_close(struct crew *crew);
