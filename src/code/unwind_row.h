/* How to get from a frame to its caller's, at one address. */
#pragma once

#include "base/common.h"
#include "code/x86/unwind_registers.h"

enum unwind_rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* stored at the CFA plus `offset` */
    RULE_IS_OFFSET,
    RULE_IN_REGISTER, /* `source` plus `offset` */
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
};

struct unwind_rule {
    u8 kind, source;
    u16 expression_size;
    i32 offset; /* for an expression, from the row's `expressions` */
};

struct unwind_row {
    bool is_known;
    bool is_signal_frame; /* the caller was interrupted: its address follows no call */
    struct unwind_rule cfa, registers[UNWIND_REGISTERS];
    const u8 *expressions;
    u64 function_start, language_data; /* the latter is 0 if exceptions pass the function by */
};
