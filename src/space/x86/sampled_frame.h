/* The registers of an x86-64 sample. */
#pragma once

#include "code/unwind_row.h"

enum { NOT_DWARF = UNWIND_REGISTERS };

/* DWARF's number for each of perf's x86 registers. */
static const u8 dwarf_numbers[] = {
    0,         3,         2,         1,         4, 5, 6,  7,  16, NOT_DWARF, NOT_DWARF, NOT_DWARF,
    NOT_DWARF, NOT_DWARF, NOT_DWARF, NOT_DWARF, 8, 9, 10, 11, 12, 13,        14,        15};
enum { PERF_SP_AND_PC = 1 << 7 | 1 << 8 };
