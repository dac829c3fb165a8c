/* The limit on decompression, which keeps a small file from filling the memory or the disk. */
#pragma once

#include "base/common.h"

enum { MAX_EXPANSION = 4096, EXPANSION_ALWAYS_ALLOWED = 64 << 20 };

static inline bool expands_too_far(u64 packed_size, u64 plain_size)
{
    return plain_size > EXPANSION_ALWAYS_ALLOWED && plain_size / MAX_EXPANSION > packed_size;
}
