/* How much of what was counted in a binary can reach its profile, and what would save the rest. */
#pragma once

#include "pgo/binary/profiled_binary.h"

enum loss {
    LOSS_NONE,
    LOSS_STUB, /* the PLT, which no profile by lines describes */
    LOSS_NO_SYMBOL,
    LOSS_NO_DEBUG_INFO,
    LOSS_NO_SPLIT_DWARF,
    LOSS_NO_FUNCTION,
    LOSS_NO_FUNCTION_LINES,
    LOSS_NO_PROBES,
    LOSS_NO_CALLER_LINES,
    LOSS_COUNT,
};

struct loss_sum {
    u64 weight;
    /* Of its heaviest instruction. The strings last as long as the binary. */
    u64 heaviest;
    const char *symbol, *remedy, *detail; /* the last may be NULL */
};

/* All zeros is empty. It may hold several binaries. */
struct profile_reach {
    struct loss_sum losses[LOSS_COUNT];
    u64 total;
    u64 in_go; /* whose compiler reads another format */
};

/* The binary is described and its probes are read, unless the output goes by symbols. The callers
 * of a context by lines may lack what the instruction itself has. */
MUST_CHECK struct error *reach_add(struct profile_reach *reach, struct profiled_binary *binary,
                                   code_offset offset, bool lacks_caller_lines, u64 weight);
void reach_merge(struct profile_reach *into, const struct profile_reach *from);

/* Such as "in no function of the debug information". */
const char *loss_reason(enum loss loss);
/* The heaviest that a flag can mend, or LOSS_NONE. */
enum loss reach_worst_loss(const struct profile_reach *reach);
/* Of each loss that is large. `what` is "samples" or "counts". */
void reach_warn(const struct profile_reach *reach, const char *what, struct warnings *warnings);

/* The flag that makes an LLVM compiler name all functions and tell the blocks of a line apart. */
const char *profiling_flag_remedy(struct producer producer);
