/* The registers and memory of a stopped thread. */
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/signals.h"
#include "kernel/tracee.h"

enum {
    DEBUG_REGISTERS_OFFSET = 848, /* of u_debugreg in x86-64's `struct user` */
    XSTATE_MAX = 32 * 1024,
    NOTE_SHADOW_STACK = 0x204,
    REQUEST_SYSCALL_INFO = 0x420e,
    REQUEST_RSEQ_CONFIGURATION = 0x420f,
    CALL_CLOSE = 3,
};

/* The kernel's own error numbers, which a program never sees. */
enum { RESTART_SYS = 512, RESTART_ALWAYS = 513, RESTART_NO_HANDLER = 514, RESTART_BLOCK = 516 };

u64 *registers_at(struct registers *registers, unsigned number)
{
    struct registers *r = registers;
    u64 *const all[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp, &r->rsi, &r->rdi,
                        &r->r8,  &r->r9,  &r->r10, &r->r11, &r->r12, &r->r13, &r->r14, &r->r15};
    return all[number];
}

bool registers_will_restart(const struct registers *registers)
{
    u64 number = -registers->rax;
    return (i32)registers->orig_rax != -1 &&
           (number == RESTART_SYS || number == RESTART_ALWAYS || number == RESTART_NO_HANDLER ||
            number == RESTART_BLOCK);
}

static struct error *request(const struct tracee *tracee, int number, u64 argument,
                             const void *data, const char *what)
{
    if (ptrace(number, tracee->tid, argument, data) < 0)
        return error_system(errno, "cannot %s of thread %d", what, tracee->tid);
    return NULL;
}

/* A register set would change its layout while the thread runs 32-bit code. These do not. */
enum { REQUEST_GET_REGISTERS = 12, REQUEST_SET_REGISTERS = 13 };

struct error *tracee_get_registers(const struct tracee *tracee, struct registers *registers)
{
    return request(tracee, REQUEST_GET_REGISTERS, 0, registers, "read the registers");
}

struct error *tracee_set_registers(const struct tracee *tracee, const struct registers *registers)
{
    return request(tracee, REQUEST_SET_REGISTERS, 0, registers, "set the registers");
}

struct error *tracee_get_xstate(const struct tracee *tracee, u8_vec *xstate)
{
    xstate->count = 0;
    TRY(vec_reserve(xstate, XSTATE_MAX));
    struct iovec area = {xstate->items, XSTATE_MAX};
    TRY(request(tracee, PTRACE_GETREGSET, NT_X86_XSTATE, &area, "read the vector registers"));
    xstate->count = area.iov_len;
    return NULL;
}

struct error *tracee_set_xstate(const struct tracee *tracee, struct bytes xstate)
{
    struct iovec area = {(void *)xstate.data, xstate.size};
    return request(tracee, PTRACE_SETREGSET, NT_X86_XSTATE, &area, "set the vector registers");
}

static bool peek(const struct tracee *tracee, int number, u64 address, u64 *word)
{
    errno = 0;
    *word = (u64)ptrace(number, tracee->tid, address, 0);
    return errno == 0;
}

struct error *tracee_get_debug_register(const struct tracee *tracee, unsigned index, u64 *value)
{
    if (!peek(tracee, PTRACE_PEEKUSER, DEBUG_REGISTERS_OFFSET + 8 * index, value))
        return error_system(errno, "cannot read a debug register of thread %d", tracee->tid);
    return NULL;
}

struct error *tracee_set_debug_register(const struct tracee *tracee, unsigned index, u64 value)
{
    return request(tracee, PTRACE_POKEUSER, DEBUG_REGISTERS_OFFSET + 8 * index, (void *)value,
                   "set a debug register");
}

struct error *tracee_get_siginfo(const struct tracee *tracee, siginfo_t *info)
{
    return request(tracee, PTRACE_GETSIGINFO, 0, info, "read the signal");
}

struct error *tracee_set_siginfo(const struct tracee *tracee, const siginfo_t *info)
{
    return request(tracee, PTRACE_SETSIGINFO, 0, info, "set the signal");
}

bool siginfo_is_fault(const siginfo_t *info)
{
    return info->si_code > 0 && (signal_is_fault(info->si_signo) || info->si_signo == SIGTRAP);
}

bool tracee_has_fault_pending(const struct tracee *tracee)
{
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
    return request(tracee, PTRACE_GETSIGMASK, sizeof *signals, signals, "read the signal mask");
}

struct error *tracee_set_blocked(const struct tracee *tracee, u64 signals)
{
    return request(tracee, PTRACE_SETSIGMASK, sizeof signals, &signals, "set the signal mask");
}

struct error *tracee_is_entering(const struct tracee *tracee, bool *entering)
{
    u8 operation = 0; /* the first field of ptrace_syscall_info */
    TRY(request(tracee, REQUEST_SYSCALL_INFO, sizeof operation, &operation,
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

bool tracee_has_shadow_stack(const struct tracee *tracee)
{
    u64 pointer;
    struct iovec area = {&pointer, sizeof pointer};
    return ptrace(PTRACE_GETREGSET, tracee->tid, NOTE_SHADOW_STACK, &area) == 0;
}

struct error *tracee_hide_interruption(const struct tracee *tracee, struct registers *registers)
{
    /* A close() that fails has closed its descriptor all the same. */
    if (registers->rax != (u64)-EINTR || (i32)registers->orig_rax == -1 ||
        registers->orig_rax == CALL_CLOSE || registers->cs != CODE_SEGMENT_64_BIT)
        return NULL;
    registers->rax = (u64)-RESTART_NO_HANDLER;
    return tracee_set_registers(tracee, registers);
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
    /* Unlike a word that is read and written back, this cannot undo another thread's store. */
    struct iovec local = {(void *)data, size}, remote = {(void *)address, size};
    ssize_t written = process_vm_writev(tracee->tid, &local, 1, &remote, 1, 0);
    for (size_t done = written < 0 ? 0 : (size_t)written; done < size;) {
        u64 word = 0, word_address = align_down(address + done, 8);
        size_t skipped = (address + done) % 8, part = MIN(8 - skipped, size - done);
        bool is_read = part == 8 || peek(tracee, PTRACE_PEEKDATA, word_address, &word);
        memcpy((u8 *)&word + skipped, (const u8 *)data + done, part);
        if (!is_read || ptrace(PTRACE_POKEDATA, tracee->tid, word_address, word) != 0)
            return error_system(errno, "cannot write at %#" PRIx64 " in process %d", address + done,
                                tracee->pid);
        done += part;
    }
    return NULL;
}
