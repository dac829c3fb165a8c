/* What is read from a stopped thread to tell who called it. */
#pragma once

#include "kernel/tracee.h"

enum {
    /* PERF_REG_X86_*: all but the data segment registers. */
    X86_GENERAL_REGISTERS = 0xff0fff,
    X86_GENERAL_REGISTER_COUNT = 20,
};

/* Appends at most `limit` return addresses, innermost first, by following frame pointers. */
MUST_CHECK struct error *stack_capture_walk(pid_t tid, const struct registers *registers,
                                            size_t limit, u64_vec *returns);
/* Up to `size` bytes from the stack pointer up, in place of what `copy` held. */
MUST_CHECK struct error *stack_capture_copy(pid_t tid, const struct registers *registers,
                                            size_t size, u8_vec *copy);
/* In the order of a sample whose mask is X86_GENERAL_REGISTERS. */
void stack_capture_registers(const struct registers *registers,
                             u64 values[X86_GENERAL_REGISTER_COUNT]);
