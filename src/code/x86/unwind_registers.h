/* The registers that unwind rules speak of, by DWARF's numbers for x86-64. */
#pragma once

enum {
    UNWIND_FRAME_POINTER = 6, /* rbp */
    UNWIND_SP = 7,
    UNWIND_PC = 16,
    UNWIND_REGISTERS
};
