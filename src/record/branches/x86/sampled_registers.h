/* A thread's registers as a sample holds them. */
#pragma once

#include "kernel/tracee.h"

enum {
    /* PERF_REG_X86_*: all but the data segment registers. */
    SAMPLED_REGISTERS = 0xff0fff,
    SAMPLED_REGISTER_COUNT = 20,
};

/* In the order of a sample whose mask is SAMPLED_REGISTERS. */
static inline void sampled_registers_fill(const struct registers *registers,
                                          u64 values[SAMPLED_REGISTER_COUNT])
{
    const struct registers *r = registers;
    const u64 ordered[SAMPLED_REGISTER_COUNT] = {
        r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->rsp, r->rip, r->eflags,
        r->cs,  r->ss,  r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    memcpy(values, ordered, sizeof ordered);
}
