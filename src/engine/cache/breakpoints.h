/* The breakpoints of one address space. The cache and single-stepping only need to know of them.
 * They are planted, as int3, only while some thread runs natively. All zeros is none. */
#pragma once

#include "kernel/tracee.h"

struct breakpoint {
    u64 address;
    u32 uses;
    bool is_planted;
    u8 covered;
};

struct breakpoints {
    VEC(struct breakpoint) all; /* by address */
};

/* The first one at or after the address, or NULL. */
struct breakpoint *breakpoints_from(const struct breakpoints *breakpoints, u64 address);
struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, u64 address);
MUST_CHECK struct error *breakpoints_add(struct breakpoints *breakpoints, u64 address);
/* `tracee` is any stopped thread of the address space. */
MUST_CHECK struct error *breakpoints_remove(struct breakpoints *breakpoints,
                                            const struct tracee *tracee, u64 address);
/* Plants or lifts those in [start, end). One whose code has been unmapped is passed over. */
void breakpoints_plant(struct breakpoints *breakpoints, const struct tracee *tracee, u64 start,
                       u64 end, bool planted);
/* Puts the program's own bytes in a copy of its memory. */
void breakpoints_hide(const struct breakpoints *breakpoints, u64 address, u8 *bytes, size_t size);
void breakpoints_free(struct breakpoints *breakpoints);
