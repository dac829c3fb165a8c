#include "kernel/thread_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool read_file(const struct thread_watch *watch, int *file, const char *name, char *text,
                      size_t size)
{
    if (!*file) {
        snprintf(text, size, "/proc/%d/task/%d/%s", watch->pid, watch->tid, name);
        *file = open(text, O_RDONLY | O_CLOEXEC) + 1;
    }
    ssize_t length = *file ? pread(*file - 1, text, size - 1, 0) : 0;
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool thread_watch_schedule(struct thread_watch *watch, struct thread_schedule *schedule)
{
    char text[96], *next = text;
    if (!read_file(watch, &watch->schedule_file, "schedstat", text, sizeof text))
        return false;
    schedule->cpu_ns = strtoull(next, &next, 10);
    schedule->queued_ns = strtoull(next, &next, 10);
    schedule->arrivals = strtoull(next, &next, 10);
    return true;
}

int thread_watch_position(struct thread_watch *watch, u64 *stack_pointer, u64 *address)
{
    /* "running", or a call's number, any arguments and the two addresses. */
    char text[256];
    errno = 0;
    if (!read_file(watch, &watch->call_file, "syscall", text, sizeof text))
        return errno == EACCES || errno == EPERM ? EACCES : ESRCH;
    char *last = strrchr(text, ' ');
    char *before = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
    if (!before)
        return EAGAIN;
    *stack_pointer = strtoull(before, NULL, 16);
    *address = strtoull(last, NULL, 16);
    return *address ? 0 : ESRCH;
}

void thread_watch_rest(struct thread_watch *watch)
{
    if (watch->schedule_file)
        close(watch->schedule_file - 1);
    if (watch->call_file)
        close(watch->call_file - 1);
    watch->schedule_file = watch->call_file = 0;
}
