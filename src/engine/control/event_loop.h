/* Keeps the threads going: takes their questions and their stops, polls while more are likely, and
 * else sleeps. */
#pragma once

#include "engine/control/thread.h"

/* It also comes back when `wake_fd` polls readable and after `timeout_ms`, at most and if negative
 * 100, since it cannot tell when a signal handler runs while it works. */
MUST_CHECK struct error *event_loop_run(struct tracing *tracing,
                                        bool (*is_done)(const struct tracing *), int timeout_ms,
                                        int wake_fd);
/* Takes what came of working on a thread. One that was killed will report its end. After any other
 * error it stays where it is. */
MUST_CHECK struct error *event_loop_survive(struct thread *thread, struct error *error);
