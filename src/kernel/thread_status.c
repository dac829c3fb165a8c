#include "kernel/thread_status.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernel/thread_usage.h"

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
    u64 own = field(text, "\nSigPnd:", 16), blocked = field(text, "\nSigBlk:", 16);
    *status = (struct thread_status){
        .state = state ? state[strlen("\nState:\t")] : '?',
        .pid = (pid_t)field(text, "\nTgid:", 10),
        .parent = (pid_t)field(text, "\nPPid:", 10),
        .tracer = (pid_t)field(text, "\nTracerPid:", 10),
        .ignored_signals = field(text, "\nSigIgn:", 16),
        .caught_signals = field(text, "\nSigCgt:", 16),
        .waiting_signals = (own | field(text, "\nShdPnd:", 16)) & ~blocked,
        .own_signals = own,
        .blocked_signals = blocked,
        .seccomp_mode = (int)field(text, "\nSeccomp:", 10),
        .seccomp_filters = (int)field(text, "\nSeccomp_filters:", 10),
    };
    return NULL;
}

bool thread_is_running(pid_t tid)
{
    char text[64];
    const char *name_end =
        thread_file_read(tid, tid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end && starts_with(name_end, ") R");
}

bool process_has_one_thread(pid_t pid)
{
    char path[64];
    struct stat folder;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return stat(path, &folder) == 0 && folder.st_nlink == 3; /* with . and .. */
}

struct system_call thread_sleeping_call(pid_t tid)
{
    struct system_call call = {.number = NO_SYSTEM_CALL};
    char text[192], *next = text;
    if (!thread_file_read(tid, tid, "syscall", text, sizeof text) || text[0] < '0' || text[0] > '9')
        return call;
    call.number = strtoull(text, &next, 10);
    for (size_t i = 0; i < CALL_ARGUMENTS; i++)
        call.arguments[i] = strtoull(next, &next, 16);
    return call;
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
