/* The auxiliary vector, which the kernel gives a new program. */
#pragma once

#include "base/cursor.h"

/* 0 if it lacks the key. */
static inline u64 auxv_value(struct bytes auxv, u64 wanted)
{
    for (struct cursor cursor = cursor_over(auxv, 0); cursor_left(&cursor);) {
        u64 key = cursor_u64(&cursor), value = cursor_u64(&cursor);
        if (key == wanted)
            return value;
    }
    return 0;
}
