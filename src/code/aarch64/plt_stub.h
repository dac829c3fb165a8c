/* The stubs of an AArch64 PLT. Files of either processor are read on any machine. */
#pragma once

#include "base/cursor.h"

/* The slot of "adrp x16, page; ldr x17, [x16, offset]", or 0. */
static inline u64 aarch64_slot(struct bytes stub, u64 address)
{
    u32 adrp = load_u32(stub.data), load = load_u32(stub.data + sizeof adrp);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    i64 pages = (i32)(adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) >> 11;
    return align_down(address, 4096) + (u64)pages * 4096 + (load >> 10 & 0xfff) * sizeof(u64);
}
