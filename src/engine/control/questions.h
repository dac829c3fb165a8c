/* Serves the threads that run in caches: answers what they ask, takes their reports of system
 * calls, and passes their logs to the policy, several at a time. */
#pragma once

#include "engine/control/thread.h"

/* One round. A thread with which something goes wrong is told to stop. */
MUST_CHECK struct error *questions_answer(struct tracing *tracing, bool *has_worked);
/* Call it every few milliseconds: a call in the cache tells nobody when it began. */
void questions_watch_calls(struct tracing *tracing);
/* When the call began that a thread is in, or has just made; a little later, but never earlier. */
u64 questions_call_start(const struct thread *thread);
void questions_free(struct tracing *tracing);
