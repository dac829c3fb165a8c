/* The registers of an x86-64 sample, and the frame of a function that keeps a frame pointer. */
#pragma once

#include "code/unwind_row.h"

enum { NOT_DWARF = UNWIND_REGISTERS };

/* DWARF's number for each of perf's x86 registers. */
static const u8 dwarf_numbers[] = {
    0,         3,         2,         1,         4, 5, 6,  7,  16, NOT_DWARF, NOT_DWARF, NOT_DWARF,
    NOT_DWARF, NOT_DWARF, NOT_DWARF, NOT_DWARF, 8, 9, 10, 11, 12, 13,        14,        15};
enum { PERF_SP_AND_PC = 1 << 7 | 1 << 8 };

static const struct unwind_row frame_pointer_row = {
    .cfa = {.kind = RULE_IN_REGISTER, .source = UNWIND_FRAME_POINTER, .offset = 16},
    .registers = {[UNWIND_FRAME_POINTER] = {.kind = RULE_AT_OFFSET, .offset = -16},
                  [UNWIND_PC] = {.kind = RULE_AT_OFFSET, .offset = -8}},
};
