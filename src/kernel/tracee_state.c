/* The signals and memory of a stopped thread. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/signals.h"
#include "kernel/tracee.h"

enum { REQUEST_SYSCALL_INFO = 0x420e, REQUEST_RSEQ_CONFIGURATION = 0x420f };

struct error *tracee_request(const struct tracee *tracee, int number, u64 argument,
                             const void *data, const char *what)
{
    if (ptrace(number, tracee->tid, argument, data) < 0)
        return error_system(errno, "cannot %s of thread %d", what, tracee->tid);
    return NULL;
}

static bool peek(const struct tracee *tracee, int number, u64 address, u64 *word)
{
    errno = 0;
    *word = (u64)ptrace(number, tracee->tid, address, 0);
    return errno == 0;
}

struct error *tracee_get_siginfo(const struct tracee *tracee, siginfo_t *info)
{
    return tracee_request(tracee, PTRACE_GETSIGINFO, 0, info, "read the signal");
}

struct error *tracee_set_siginfo(const struct tracee *tracee, const siginfo_t *info)
{
    return tracee_request(tracee, PTRACE_SETSIGINFO, 0, info, "set the signal");
}

bool siginfo_is_fault(const siginfo_t *info)
{
    return info->si_code > 0 && (signal_is_fault(info->si_signo) || info->si_signo == SIGTRAP);
}

bool tracee_has_fault_pending(const struct tracee *tracee)
{
    if (tracee->stop.kind != STOP_INTERRUPTED && tracee->stop.kind != STOP_GROUP)
        return false;
    siginfo_t pending[16];
    struct __ptrace_peeksiginfo_args range = {.nr = COUNT_OF(pending)};
    long count = ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &range, pending);
    u64 blocked = 0;
    if (count > 0)
        error_free(tracee_get_blocked(tracee, &blocked));
    for (long i = 0; i < count; i++)
        if (siginfo_is_fault(&pending[i]) && !(blocked >> (pending[i].si_signo - 1) & 1))
            return true;
    return false;
}

struct error *tracee_get_blocked(const struct tracee *tracee, u64 *signals)
{
    return tracee_request(tracee, PTRACE_GETSIGMASK, sizeof *signals, signals,
                          "read the signal mask");
}

struct error *tracee_set_blocked(const struct tracee *tracee, u64 signals)
{
    return tracee_request(tracee, PTRACE_SETSIGMASK, sizeof signals, &signals,
                          "set the signal mask");
}

struct error *tracee_is_entering(const struct tracee *tracee, bool *entering)
{
    u8 operation = 0; /* the first field of ptrace_syscall_info */
    TRY(tracee_request(tracee, REQUEST_SYSCALL_INFO, sizeof operation, &operation,
                       "read the system call"));
    *entering = operation == 1;
    return NULL;
}

struct tracee_rseq tracee_get_rseq(const struct tracee *tracee)
{
    struct tracee_rseq rseq = {0};
    ptrace((int)REQUEST_RSEQ_CONFIGURATION, tracee->tid, sizeof rseq, &rseq);
    return rseq;
}

size_t tracee_read_some(pid_t tid, u64 address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return got < 0 ? 0 : (size_t)got;
}

size_t tracee_read(const struct tracee *tracee, u64 address, void *buffer, size_t size)
{
    size_t done = tracee_read_some(tracee->tid, address, buffer, size);
    u64 word;
    while (done < size && peek(tracee, PTRACE_PEEKDATA, align_down(address + done, 8), &word)) {
        size_t skipped = (address + done) % 8, part = MIN(8 - skipped, size - done);
        memcpy((u8 *)buffer + done, (u8 *)&word + skipped, part);
        done += part;
    }
    return done;
}

struct error *tracee_write(const struct tracee *tracee, u64 address, const void *data, size_t size)
{
    struct iovec local = {(void *)data, size}, remote = {(void *)address, size};
    ssize_t written = process_vm_writev(tracee->tid, &local, 1, &remote, 1, 0);
    size_t done = written < 0 ? 0 : (size_t)written;
    if (done == size)
        return NULL;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", tracee->tid);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    while (fd >= 0 && done < size &&
           (written = pwrite(fd, (const u8 *)data + done, size - done, (off_t)(address + done))) >
               0)
        done += (size_t)written;
    if (done == size)
        return NULL;
    /* The memory of a thread that has ended takes nothing. */
    int cause = (fd < 0 && errno == ENOENT) || (fd >= 0 && !written) ? ESRCH : errno;
    return error_system(cause, "cannot write at %#" PRIx64 " in process %d", address + done,
                        tracee->pid);
}
