/* What more than one layer knows of Linux's signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Whether it is one that an instruction raises instead of completing. */
static inline bool signal_is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

/* `how` is SIG_BLOCK or SIG_UNBLOCK, for this thread. Returns the set of that one signal. */
static inline sigset_t signal_mask(int how, int signal)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    pthread_sigmask(how, &signals, NULL);
    return signals;
}
