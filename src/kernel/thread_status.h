/* What /proc says about one thread. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "kernel/system_call.h"

struct thread_status {
    char state; /* R, S, D, T, t, Z and so on */
    pid_t pid, parent, tracer;
    u64 ignored_signals, caught_signals; /* bit N-1 stands for signal N */
    u64 waiting_signals;                 /* pending for it or its process, and not blocked */
    u64 own_signals;                     /* pending for it alone, blocked or not */
    u64 blocked_signals;                 /* with the mask of a call such as ppoll */
    int seccomp_mode, seccomp_filters;
};

/* Fails with ESRCH if there is no such thread. */
MUST_CHECK struct error *thread_status_read(pid_t tid, struct thread_status *status);

/* Whether it is on a processor or waiting for one. Much faster than reading its whole status. */
bool thread_is_running(pid_t tid);
bool process_has_one_thread(pid_t pid);
/* The system call that it sleeps in, or else one numbered NO_SYSTEM_CALL. */
struct system_call thread_sleeping_call(pid_t tid);

enum signal_effect { SIGNAL_IGNORED, SIGNAL_HANDLED, SIGNAL_STOPS, SIGNAL_KILLS };
enum signal_effect thread_status_effect(const struct thread_status *status, int signal);

static inline u64 signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}
