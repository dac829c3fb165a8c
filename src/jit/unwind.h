/* Builds one function's .eh_frame, from steps or from the host's. Its relative pointers assume what
 * perf does: that it lies after the code, at the next multiple of 8, with its header after it. */
#pragma once

#include "bytes.h"

struct unwind_size {
    uint64_t eh_frame, fde_count; /* 0 without unwind information */
    uint64_t room;                /* what perf's mapping takes after the code */
};

/* NULL, or what is wrong with the function's unwind information. */
const char *plj_unwind_measure(const struct perfloom_jit_function *function,
                               struct unwind_size *size);
/* For a function that measured well. */
void plj_unwind_put_eh_frame(struct sink *sink, const struct perfloom_jit_function *function);
/* Adds the .eh_frame_hdr for the `size` bytes of .eh_frame that the sink ends in. */
void plj_unwind_put_header(struct sink *sink, uint32_t size, uint32_t fde_count);

static inline uint64_t unwind_header_size(uint64_t fde_count)
{
    return 12 + 8 * fde_count;
}
