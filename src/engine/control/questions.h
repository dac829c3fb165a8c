/* Serves the threads that run in caches: answers what they ask, takes their reports of system
 * calls, and passes their logs to the policy, several at a time. */
#pragma once

#include "engine/control/thread.h"

/* One round. A thread with which something goes wrong is told to stop. */
MUST_CHECK struct error *questions_answer(struct tracing *tracing, bool *has_worked);
void questions_free(struct tracing *tracing);
