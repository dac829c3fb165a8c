/* What more than one layer knows of Linux's signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Whether it is one that an instruction raises instead of completing. */
static inline bool signal_is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}
