/* The clock of every recording and of every jitdump: CLOCK_MONOTONIC, in nanoseconds. */
#pragma once

#include <time.h>

#include "base/common.h"

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MS UINT64_C(1000000)

static inline u64 clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (u64)now.tv_sec * NS_PER_SECOND + (u64)now.tv_nsec;
}

static inline u64 clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
