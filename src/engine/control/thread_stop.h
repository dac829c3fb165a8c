/* Finds out what a thread did before it stopped, tells the policy, and decides what the stop means.
 */
#pragma once

#include "engine/control/thread.h"

MUST_CHECK struct error *thread_handle_stop(struct thread *thread);
/* Tells of what it ran in the cache, and gives it its own registers. */
MUST_CHECK struct error *thread_leave_cache(struct thread *thread);
