/* The calls are made from a stub that borrows the end of the vdso, which holds only padding or
 * section headers. After its `syscall` comes the code that an abandoned thread runs. */
#include "kernel/injection.h"

#include <elf.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "kernel/thread_status.h"

enum { RAX = 0, RCX = 1, RDX = 2, RSI = 6, RDI = 7, R8 = 8, R9 = 9, R10 = 10, R11 = 11 };
enum { CALL_SIGPROCMASK = 14, CALL_RESTART = 219, RESTART_BLOCK = 516, PAGE = 4096 };
enum { POLL_NS = 30000 };
enum {
    TEXT_OFFSET = INJECTION_STUB_SIZE - INJECTION_TEXT_SIZE,
    MASK_OFFSET = TEXT_OFFSET - 8,
};

struct error *injection_find_place(const struct tracee *tracee, u64 *address)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", tracee->tid);
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(file_view_open(path, &view));
    struct cursor cursor = cursor_over(view.bytes, 0);
    while (cursor_left(&cursor)) {
        u64 type = cursor_u64(&cursor), start = cursor_u64(&cursor);
        Elf64_Ehdr header;
        if (type != AT_SYSINFO_EHDR ||
            tracee_read(tracee, start, &header, sizeof header) != sizeof header)
            continue;
        u64 size = header.e_shoff + (u64)header.e_shnum * header.e_shentsize;
        *address = start + align_up(size, PAGE) - INJECTION_STUB_SIZE;
        return NULL;
    }
    return error_new("process %d has no vdso", tracee->pid);
}

static u8 *put(u8 *code, const void *bytes, size_t size)
{
    return (u8 *)memcpy(code, bytes, size) + size;
}

static u8 *put_load(u8 *code, unsigned reg, u64 value)
{
    code = put(code, (u8[]){0x48 | reg >> 3, 0xb8 | (reg & 7)}, 2);
    return put(code, &value, sizeof value);
}

u8 *injection_put_return(u8 *code, struct registers registers)
{
    static const u8 jump_to_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    static const u8 clobbered[] = {RCX, RDX, RSI, RDI, R8, R9, R10, R11};
    for (size_t i = 0; i < COUNT_OF(clobbered); i++)
        code = put_load(code, clobbered[i], *registers_at(&registers, clobbered[i]));
    code = put(code, jump_to_next_word, sizeof jump_to_next_word);
    return put(code, &registers.rip, sizeof registers.rip);
}

static void build_stub(const struct injection *injection, const char *text, u8 *stub)
{
    static const u8 syscall[] = {0x0f, 0x05};
    struct registers resumed = injection->registers;
    if (registers_will_restart(&resumed)) {
        resumed.rax = resumed.rax == (u64)-RESTART_BLOCK ? CALL_RESTART : resumed.orig_rax;
        resumed.rip -= SYSCALL_SIZE;
    }
    u8 *code = put(stub, syscall, sizeof syscall);
    code = put_load(code, RAX, CALL_SIGPROCMASK);
    code = put_load(code, RDI, SIG_SETMASK);
    code = put_load(code, RSI, injection->stub + MASK_OFFSET);
    code = put_load(code, RDX, 0);
    code = put_load(code, R10, sizeof injection->blocked);
    code = put(code, syscall, sizeof syscall);
    injection_put_return(put_load(code, RAX, resumed.rax), resumed);
    put(stub + MASK_OFFSET, &injection->blocked, sizeof injection->blocked);
    snprintf((char *)stub + TEXT_OFFSET, INJECTION_TEXT_SIZE, "%s", text);
}

static struct error *check_seccomp(const struct tracee *tracee)
{
    struct thread_status theirs, ours;
    TRY(thread_status_read(tracee->tid, &theirs));
    if (!theirs.seccomp_mode)
        return NULL;
    TRY(thread_status_read(gettid(), &ours));
    if (theirs.seccomp_mode == ours.seccomp_mode && theirs.seccomp_filters <= ours.seccomp_filters)
        return NULL;
    return error_system(EPERM, "process %d restricts its system calls with seccomp", tracee->pid);
}

static struct error *divert(const struct injection *injection)
{
    struct registers registers = injection->registers;
    registers.rip = injection->stub + SYSCALL_SIZE;
    registers.orig_rax = NO_SYSTEM_CALL;
    TRY(tracee_set_registers(injection->tracee, &registers));
    return tracee_set_blocked(injection->tracee, UINT64_MAX);
}

struct error *injection_begin(struct injection *injection, struct tracee *tracee, const char *text)
{
    *injection = (struct injection){.tracee = tracee};
    TRY(check_seccomp(tracee));
    TRY(tracee_get_registers(tracee, &injection->registers));
    TRY(tracee_get_blocked(tracee, &injection->blocked));
    TRY(injection_find_place(tracee, &injection->stub));
    injection->text = injection->stub + TEXT_OFFSET;
    if (tracee_read(tracee, injection->stub, injection->covered, INJECTION_STUB_SIZE) !=
        INJECTION_STUB_SIZE)
        return error_new("cannot read the vdso of process %d", tracee->pid);
    u8 stub[INJECTION_STUB_SIZE] = {0};
    build_stub(injection, text, stub);
    TRY(tracee_write(tracee, injection->stub, stub, sizeof stub));
    return divert(injection);
}

/* Only SIGSTOP and SIGKILL can come between. The thread's end is left for the caller's next wait.
 */
static struct error *advance(struct tracee *tracee, enum resume_mode mode, int signal)
{
    TRY(tracee_resume(tracee, mode, signal));
    siginfo_t waited = {0};
    /* Waking a processor that has gone idle takes far longer than the call does. */
    for (u64 deadline = clock_now() + POLL_NS; !waited.si_pid;) {
        int flags = WEXITED | WNOWAIT | __WALL | (clock_now() < deadline ? WNOHANG : 0);
        if (waitid(P_PID, (id_t)tracee->tid, &waited, flags) != 0 && errno != EINTR)
            break;
    }
    if (waited.si_code != CLD_TRAPPED || waited.si_status >> 8 == PTRACE_EVENT_EXIT)
        return error_system(ESRCH, "thread %d has ended", tracee->tid);
    tracee_note_stop(tracee, &waited);
    return NULL;
}

static struct error *advance_to_syscall(struct tracee *tracee)
{
    int signal = 0;
    do {
        TRY(advance(tracee, RESUME_TO_SYSCALL, signal));
        signal = tracee->stop.kind == STOP_SIGNAL ? tracee->stop.signal : 0;
        if (signal && signal != SIGSTOP)
            return error_new("a call in thread %d ended with signal %d", tracee->tid, signal);
    } while (tracee->stop.kind != STOP_SYSCALL);
    return NULL;
}

struct error *injection_call(struct injection *injection, u64 number, const u64 arguments[6],
                             i64 *result)
{
    static const u8 argument_registers[] = {RDI, RSI, RDX, R10, R8, R9};
    struct registers registers = injection->registers;
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        *registers_at(&registers, argument_registers[i]) = arguments[i];
    registers.rax = number;
    registers.orig_rax = NO_SYSTEM_CALL;
    registers.rip = injection->stub;
    TRY(tracee_set_registers(injection->tracee, &registers));
    for (bool is_entering = false; !is_entering;) {
        TRY(advance_to_syscall(injection->tracee));
        TRY(tracee_is_entering(injection->tracee, &is_entering));
    }
    TRY(advance_to_syscall(injection->tracee));
    TRY(tracee_get_registers(injection->tracee, &registers));
    *result = (i64)registers.rax;
    return NULL;
}

struct error *injection_end(struct injection *injection)
{
    struct tracee *tracee = injection->tracee;
    if (!tracee->is_stopped)
        return error_system(ESRCH, "thread %d has ended", tracee->tid);
    /* Only from this kind of stop does the kernel restart a call that had been interrupted. */
    TRY(tracee_interrupt(tracee));
    TRY(advance(tracee, RESUME_RUN, 0));
    TRY(tracee_set_blocked(tracee, injection->blocked));
    TRY(tracee_set_registers(tracee, &injection->registers));
    return tracee_write(tracee, injection->stub, injection->covered, INJECTION_STUB_SIZE);
}
