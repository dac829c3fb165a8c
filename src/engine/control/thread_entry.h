/* Gets a stopped thread into the cache of its address space: makes the cache, makes room in it, and
 * clears it of other threads for the few calls that change what they may do there. */
#pragma once

#include "engine/control/thread.h"

enum entry_outcome {
    ENTRY_MADE,     /* it runs */
    ENTRY_RETRY,    /* something has changed: choose again */
    ENTRY_PARKED,   /* other threads must get out of its way */
    ENTRY_IN_PLACE, /* its next instruction cannot run there, for `reason` */
};

MUST_CHECK struct error *thread_enter_cache(struct thread *thread, enum entry_outcome *outcome,
                                            enum step_reason *reason);
/* Tells every other thread in the cache to stop. */
void thread_evict_others(struct thread *thread);
