/* The kernel wakes the main thread for a signal to the process. But any thread that comes out of a
 * stop takes what is pending, and the main thread would then sleep on. */
#pragma once

#include "engine/replay/recorded/state.h"

/* For a thread that is stopped for a signal with a handler: whether it is the main thread's. */
bool stray_signal_is_one(const struct recorded_thread *thread, const siginfo_t *info);
/* Makes it pending again, and has the thread end its turn. */
MUST_CHECK struct error *stray_signal_put_back(struct recorded_thread *thread, int signal);
