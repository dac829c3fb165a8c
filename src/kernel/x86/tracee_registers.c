/* The requests of kernel/tracee.h whose form is x86's own. */
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "kernel/tracee.h"

enum { XSTATE_MAX = 32 * 1024, NOTE_SHADOW_STACK = 0x204 };
enum { DEBUG_REGISTERS_OFFSET = 848 }; /* of u_debugreg in the kernel's `struct user` */
/* A register set would change its layout while the thread runs 32-bit code. These do not. */
enum { REQUEST_GET_REGISTERS = 12, REQUEST_SET_REGISTERS = 13 };

struct error *tracee_get_registers(const struct tracee *tracee, struct registers *registers)
{
    return tracee_request(tracee, REQUEST_GET_REGISTERS, 0, registers, "read the registers");
}

struct error *tracee_set_registers(const struct tracee *tracee, const struct registers *registers)
{
    return tracee_request(tracee, REQUEST_SET_REGISTERS, 0, registers, "set the registers");
}

struct error *tracee_get_xstate(const struct tracee *tracee, u8_vec *xstate)
{
    xstate->count = 0;
    TRY(vec_reserve(xstate, XSTATE_MAX));
    struct iovec area = {xstate->items, XSTATE_MAX};
    TRY(tracee_request(tracee, PTRACE_GETREGSET, NT_X86_XSTATE, &area,
                       "read the vector registers"));
    xstate->count = area.iov_len;
    return NULL;
}

struct error *tracee_set_xstate(const struct tracee *tracee, struct bytes xstate)
{
    struct iovec area = {(void *)xstate.data, xstate.size};
    return tracee_request(tracee, PTRACE_SETREGSET, NT_X86_XSTATE, &area,
                          "set the vector registers");
}

struct error *tracee_get_debug_register(const struct tracee *tracee, unsigned index, u64 *value)
{
    errno = 0;
    *value = (u64)ptrace(PTRACE_PEEKUSER, tracee->tid, DEBUG_REGISTERS_OFFSET + 8 * index, 0);
    return errno ? error_system(errno, "cannot read a debug register of thread %d", tracee->tid)
                 : NULL;
}

struct error *tracee_set_debug_register(const struct tracee *tracee, unsigned index, u64 value)
{
    return tracee_request(tracee, PTRACE_POKEUSER, DEBUG_REGISTERS_OFFSET + 8 * index,
                          (void *)value, "set a debug register");
}

bool tracee_has_shadow_stack(const struct tracee *tracee)
{
    u64 pointer;
    struct iovec area = {&pointer, sizeof pointer};
    return ptrace(PTRACE_GETREGSET, tracee->tid, NOTE_SHADOW_STACK, &area) == 0;
}
