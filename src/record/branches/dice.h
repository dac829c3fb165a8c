/* Chance, to keep sampling from falling in step with the program. All zeros is a valid state. */
#pragma once

#include "base/map.h"

struct dice {
    u64 throws;
};

/* From 0 to just under 1. */
static inline double dice_throw(struct dice *dice)
{
    return (double)(hash_pair(++dice->throws, 1) >> 11) * 0x1p-53;
}
