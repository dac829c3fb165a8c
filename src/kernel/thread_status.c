#include "kernel/thread_status.h"

#include <errno.h>
#include <signal.h>

#include "base/file.h"

static u64 field(const char *text, const char *name, int base)
{
    const char *line = strstr(text, name);
    return line ? strtoull(line + strlen(name), NULL, base) : 0;
}

struct error *thread_status_read(pid_t tid, struct thread_status *status)
{
    AUTO_FREE char *text = NULL;
    struct error *error = file_read_text(&text, "/proc/%d/status", tid);
    if (error && error_number(error) == ENOENT) {
        error_free(error);
        return error_system(ESRCH, "cannot find thread %d", tid);
    }
    TRY(error);
    const char *state = strstr(text, "\nState:\t");
    *status = (struct thread_status){
        .state = state ? state[strlen("\nState:\t")] : '?',
        .pid = (pid_t)field(text, "\nTgid:", 10),
        .parent = (pid_t)field(text, "\nPPid:", 10),
        .tracer = (pid_t)field(text, "\nTracerPid:", 10),
        .ignored_signals = field(text, "\nSigIgn:", 16),
        .caught_signals = field(text, "\nSigCgt:", 16),
        .seccomp_mode = (int)field(text, "\nSeccomp:", 10),
        .seccomp_filters = (int)field(text, "\nSeccomp_filters:", 10),
    };
    return NULL;
}

enum signal_effect thread_status_effect(const struct thread_status *status, int signal)
{
    if (status->caught_signals & signal_bit(signal))
        return SIGNAL_HANDLED;
    if ((status->ignored_signals & signal_bit(signal)) || signal == SIGCHLD || signal == SIGURG ||
        signal == SIGWINCH || signal == SIGCONT)
        return SIGNAL_IGNORED;
    if (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU)
        return SIGNAL_STOPS;
    return SIGNAL_KILLS;
}
