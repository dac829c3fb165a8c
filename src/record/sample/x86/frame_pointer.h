/* Finds the frame pointer of a blocked thread, of which /proc tells only the stack pointer. */
#pragma once

#include <asm/perf_regs.h>

#include "record/branches/live_code.h"
#include "record/branches/x86/sampled_registers.h"
#include "space/dwarf_expression.h"

/* The frame address is this far above the frame pointer, with the return address just below it. */
enum { FRAME_RECORD_SIZE = 16 };

/* For a function that keeps a frame pointer and has just made the call that returns to `address`.
 * `row` holds there. Gives 0 unless its code and the stack together prove where the pointer is. */
MUST_CHECK struct error *frame_pointer_find(struct live_process *process, pid_t tid, u64 address,
                                            const struct unwind_row *row, u64 stack_pointer,
                                            struct stack_copy *stack, u64 *frame_pointer);

/* In the order of a sample's registers; the others are 0. */
static inline void frame_registers(u64 address, u64 stack_pointer, u64 frame_pointer,
                                   u64 values[SAMPLED_REGISTER_COUNT])
{
    sampled_registers_fill(
        &(struct registers){.rip = address, .rsp = stack_pointer, .rbp = frame_pointer}, values);
}

/* The instruction's address among a sample's registers. */
static inline u64 frame_address_in(struct bytes registers)
{
    return load_u64(registers.data + PERF_REG_X86_IP * sizeof(u64));
}
