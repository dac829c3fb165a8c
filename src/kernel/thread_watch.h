/* What /proc says about a thread's waits. Its files stay open, since opening them takes longer than
 * a short wait lasts. Nothing here stops or wakes the thread. */
#pragma once

#include <sys/types.h>

#include "base/common.h"

/* The two times lag while the thread runs, or waits for a processor. */
struct thread_schedule {
    u64 cpu_ns, queued_ns;
    u64 arrivals; /* how often it has been given a processor */
};

/* Set the ids and zero the rest. */
struct thread_watch {
    pid_t pid, tid;
    int schedule_file, call_file; /* a descriptor plus one, or 0 until it is needed */
};

/* False if the thread is gone, or the kernel keeps no such figures. */
bool thread_watch_schedule(struct thread_watch *watch, struct thread_schedule *schedule);
/* Where a blocked thread will go on. Returns 0, or EAGAIN if it is not blocked, EACCES if this user
 * may not trace it, or ESRCH. */
int thread_watch_position(struct thread_watch *watch, u64 *stack_pointer, u64 *address);
/* Closes the files, which the next question opens again. */
void thread_watch_rest(struct thread_watch *watch);
