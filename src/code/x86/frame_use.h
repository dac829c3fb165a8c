/* What a function without unwind rules does with its frame, judged by its instructions. */
#pragma once

#include "code/unwind_row.h"

enum frame_use {
    FRAME_UNSEEN,   /* its code is not at hand */
    FRAME_LINKED,   /* it sets the frame pointer */
    FRAME_UNLINKED, /* it uses the stack or the frame pointer's register, and does not */
    FRAME_ABSENT,   /* it uses neither, so its return address stays on top of the stack */
};

enum frame_use frame_use_of(struct bytes function);

/* For the rest of a linked function's code: how many bytes lie on the stack up to the caller's
 * frame while the frame pointer is still or again the caller's. Otherwise 0. */
unsigned frame_use_size_outside(struct bytes rest);

/* The rules for a linked frame, and for one of `size` bytes that leaves the frame pointer alone. */
struct unwind_row frame_use_linked_row(void);
struct unwind_row frame_use_sized_row(unsigned size);
