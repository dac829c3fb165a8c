/* The caches of the processes that bursts run in. Nobody tells of an exec or an exit between
 * bursts, so each is looked at afresh. Only the few that were used last keep their code. All zeros
 * is none. */
#pragma once

#include "engine/cache/cache.h"

struct burst_space {
    pid_t pid;
    struct code_view view;
    struct confinement confinement; /* when the process was last made to call */
    struct cache *cache;            /* NULL until a burst needs it */
    struct error *refusal; /* why there can be none, in the program that `image` stands for */
    u64 image;
    size_t users;
};

struct burst_spaces {
    VEC(struct burst_space *) all; /* the one used last comes first */
};

/* The space of a thread, with its mappings up to date. NULL if the thread is gone, or if its
 * process is in the middle of an exec. */
MUST_CHECK struct error *burst_spaces_find(struct burst_spaces *spaces, pid_t pid, pid_t tid,
                                           struct burst_space **space);
/* Readies the cache for a burst, or sets `refusal`. The thread is at STOP_INTERRUPTED. Fails with
 * ESRCH if the process has made an exec since the space was found. */
MUST_CHECK struct error *burst_space_prepare(struct burst_space *space, struct tracee *tracee);
/* The thread is at STOP_INTERRUPTED too. */
void burst_space_unmap(struct burst_space *space, struct tracee *tracee);
void burst_spaces_free(struct burst_spaces *spaces);
