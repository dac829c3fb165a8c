#include "kernel/x86/registers.h"

u64 *registers_at(struct registers *registers, unsigned number)
{
    struct registers *r = registers;
    u64 *const all[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp, &r->rsi, &r->rdi,
                        &r->r8,  &r->r9,  &r->r10, &r->r11, &r->r12, &r->r13, &r->r14, &r->r15};
    return all[number];
}

/* The kernel reads only the low half of the number. */
static struct system_call call_numbered(const struct registers *r, u64 number)
{
    return (struct system_call){.number = (u64)(i64)(i32)number,
                                .arguments = {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9},
                                .result = (i64)r->rax};
}

struct system_call registers_call(const struct registers *registers)
{
    return call_numbered(registers, registers->orig_rax);
}

struct system_call registers_next_call(const struct registers *registers)
{
    return call_numbered(registers, registers->rax);
}

void registers_set_call(struct registers *registers, const struct system_call *call)
{
    struct registers *r = registers;
    u64 *const arguments[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        *arguments[i] = call->arguments[i];
    r->orig_rax = call->number;
    r->rax = (u64)call->result;
}

void registers_prepare_call(struct registers *registers, const struct system_call *call,
                            u64 address)
{
    registers_set_call(registers, call);
    registers_forget_call(registers);
    registers->rax = call->number;
    registers->rip = address;
}
