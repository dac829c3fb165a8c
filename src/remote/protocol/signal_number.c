#include "remote/protocol/signal_number.h"

#include <signal.h>

enum {
    FIRST_REAL_TIME = 32,
    LAST_SIGNAL = 64,
    GDB_REAL_TIME_32 = 77,
    GDB_REAL_TIME_33 = 45,
    GDB_REAL_TIME_64 = 78,
};

static const unsigned char classic[FIRST_REAL_TIME] = {
    [SIGHUP] = 1,      [SIGINT] = 2,    [SIGQUIT] = 3,  [SIGILL] = 4,   [SIGTRAP] = 5,
    [SIGABRT] = 6,     [SIGFPE] = 8,    [SIGKILL] = 9,  [SIGBUS] = 10,  [SIGSEGV] = 11,
    [SIGSYS] = 12,     [SIGPIPE] = 13,  [SIGALRM] = 14, [SIGTERM] = 15, [SIGURG] = 16,
    [SIGSTOP] = 17,    [SIGTSTP] = 18,  [SIGCONT] = 19, [SIGCHLD] = 20, [SIGTTIN] = 21,
    [SIGTTOU] = 22,    [SIGIO] = 23,    [SIGXCPU] = 24, [SIGXFSZ] = 25, [SIGVTALRM] = 26,
    [SIGPROF] = 27,    [SIGWINCH] = 28, [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGPWR] = 32,
    [SIGSTKFLT] = 143, /* gdb's "unknown signal" */
};

int signal_to_gdb(int linux_number)
{
    if (linux_number < 0 || linux_number > LAST_SIGNAL)
        return 0;
    if (linux_number < FIRST_REAL_TIME)
        return classic[linux_number];
    if (linux_number == FIRST_REAL_TIME)
        return GDB_REAL_TIME_32;
    if (linux_number == LAST_SIGNAL)
        return GDB_REAL_TIME_64;
    return GDB_REAL_TIME_33 + linux_number - (FIRST_REAL_TIME + 1);
}

int signal_from_gdb(int gdb_number)
{
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (signal_to_gdb(number) == gdb_number)
            return number;
    return 0;
}
