/* Sends a stopped thread on its way: natively, into the cache, through a system call or by a step.
 * Its `registers` are its own. */
#pragma once

#include "engine/control/thread.h"

/* Runs it, holds it or parks it, whichever is due. */
MUST_CHECK struct error *thread_go(struct thread *thread);
/* The same after a stop from outside, which may have disturbed a system call. */
MUST_CHECK struct error *thread_go_unnoticed(struct thread *thread);
/* The same at a STOP_SIGNAL, with that signal or another. */
MUST_CHECK struct error *thread_deliver(struct thread *thread, int signal);
