/* The few instructions that a history tells apart by their bytes. */
#pragma once

#include "base/cursor.h"

/* xbegin, xabort and xend branch only by aborting, which the trace reports as an interruption. */
static inline bool is_transactional(const u8 *code, u8 length)
{
    return length >= 3 &&
           (((code[0] & 0xfe) == 0xc6 && code[1] == 0xf8) || memcmp(code, "\x0f\x01\xd5", 3) == 0);
}

static inline bool is_debug_trap(const u8 *code)
{
    enum { INT3 = 0xcc, INT1 = 0xf1 };
    return code[0] == INT3 || code[0] == INT1;
}

static inline bool loads_call_number(const u8 *code, size_t length, u32 number)
{
    bool loads_rax =
        (length == 5 && code[0] == 0xb8) || (length == 7 && memcmp(code, "\x48\xc7\xc0", 3) == 0);
    return loads_rax && load_u32(code + length - sizeof(u32)) == number;
}
