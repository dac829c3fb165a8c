/* What happened to JIT code, and when: from the jitdumps that have times on the recording's clock.
 */
#pragma once

#include "base/output.h"
#include "report/profile/samples.h"

enum jit_change_kind {
    JIT_COMPILED,
    JIT_RECOMPILED, /* an earlier function of the process differs in no more than its tier */
    JIT_FOUND,      /* it was there before the JIT began to describe its code */
    JIT_PIECE_ADDED,
    JIT_MOVED,
    JIT_PATCHED,
    JIT_DEOPTIMIZED,
    JIT_FREED, /* unloaded or overwritten */
};

/* Its pointers last as long as the input. */
struct jit_change {
    u64 time;
    u32 pid;
    enum jit_change_kind kind;
    u64 address, size; /* of the code; of the bytes for a patch; of a place for a deoptimization */
    const struct jitdump_function *function;
    struct jit_deoptimization {
        const char *reason; /* may be empty */
        const char *file;   /* NULL when unknown */
        u32 line;
    } cause;
};
typedef VEC(struct jit_change) jit_change_vec;

/* All changes of the processes that the filter lets through, by time. */
MUST_CHECK struct error *jit_changes_list(struct input *input, jit_change_vec *changes);
/* Appends just the deoptimizations of sampled processes, from the first sample to the last. */
MUST_CHECK struct error *jit_changes_add_deoptimizations(struct input *input,
                                                         jit_change_vec *changes);
/* "compiled", "freed" and so on. */
const char *jit_change_kind_name(enum jit_change_kind kind);
/* " at FILE:LINE: REASON", as far as those are known. It is not escaped. */
void jit_deoptimization_write(const struct jit_deoptimization *cause, struct output *output);
