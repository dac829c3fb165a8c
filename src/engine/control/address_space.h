/* What the threads of one address space share under the controller. */
#pragma once

#include "engine/cache/cache.h"
#include "kernel/x86/watchpoints.h"

struct address_space {
    size_t users, traced; /* threads, and those with a back end */
    struct code_view view;
    struct cache *cache;
    bool has_no_cache; /* it could not be made, so threads are stepped */
    bool wants_flush;
    bool has_unplanted;
    size_t free_guests; /* vfork children that run untraced, and so must meet no breakpoint */
    struct watchpoints watchpoints;
    /* Restartable sequences are stepped through, by one thread at a time. */
    const struct thread *in_sequence;
};

/* Its code is announced to the sink, as that of `pid`, from `version` on. */
MUST_CHECK struct error *address_space_create(const struct trace_sink *sink, pid_t pid, u32 version,
                                              struct address_space **space);
/* Frees it with its last user. */
void address_space_release(struct address_space *space);
/* Takes out all that perfloom has put in, as far as this stopped thread can. */
MUST_CHECK struct error *address_space_clean(struct address_space *space, struct tracee *tracee);
