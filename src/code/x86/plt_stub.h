/* The stubs of an x86-64 PLT. Files of either processor are read on any machine. */
#pragma once

#include "base/cursor.h"

enum { X86_SHORT_STUB_SIZE = 8 };

/* The slot of "[endbr64] [bnd] jmp *slot(%rip)", or 0. */
static inline u64 x86_slot(struct bytes stub, u64 address)
{
    static const u8 endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    size_t at = memcmp(stub.data, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += stub.data[at] == 0xf2;
    struct cursor cursor = cursor_over(stub, address);
    cursor_take(&cursor, at);
    bool is_jump = cursor_u16(&cursor) == 0x25ff;
    i32 distance = (i32)cursor_u32(&cursor);
    return is_jump && !cursor.failed ? cursor_offset(&cursor) + (u64)distance : 0;
}

/* A short one is a jump and a two-byte nop. */
static inline bool x86_has_short_stubs(struct bytes code)
{
    return code.size >= X86_SHORT_STUB_SIZE && load_u16(code.data + 6) == 0x9066;
}
