/* When the system calls in the cache began, which a time limit that has to go on needs to know. The
 * cache may not read a clock, so perfloom looks at each thread's count of calls every few
 * milliseconds. It leaves off for one that sleeps, which then reports when it wakes. */
#pragma once

#include "engine/control/thread.h"

/* For a thread that enters the cache, or has reported a call. */
void call_clock_start(struct thread *thread);
void call_clock_tick(struct tracing *tracing);
/* For the call that it is in, or has just made: a little later, but never earlier. */
u64 call_clock_read(const struct thread *thread);
