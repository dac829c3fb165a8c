/* One thread's part of the memory that perfloom shares with a process. */
#pragma once

#include "base/common.h"

enum { LOG_HALF = 1 << 16 };

/* What a thread in the cache reaches through gs. The program can write to it, so trust nothing. */
struct context {
    u64 rax, rcx, rdx, r11, rsi, rdi, spare; /* where registers wait while the cache borrows them */
    u64 target;                              /* the original address that it is going to */
    u32 position;                            /* of its next entry in the log */

    /* The mailbox, on a cache line that perfloom can poll without slowing the thread. */
    _Alignas(128) u32 is_asking;
    u32 patience;            /* how long it polls for an answer before it stops */
    u64 answer;              /* the routine to go to */
    u64 next;                /* the fragment that the `resume` routine enters */
    u32 entered_at, left_at; /* the low half of the time-stamp counter */
    u64 self, gs_base, tail; /* for finding its own way out */

    /* The edges that it took. It asks for more room when it comes to the end of a half, and can go
     * on in the other one while this is read. */
    _Alignas(128) u32 log[2 * LOG_HALF];
};
