/* A profile's deoptimizations, counted by function, line and reason. */
#pragma once

#include "report/profile/jit_changes.h"
#include "report/profile/profile.h"

struct deoptimization_count {
    const char *function;
    struct jit_deoptimization cause;
    u64 count;
};
typedef VEC(struct deoptimization_count) deoptimization_count_vec;

/* The most frequent come first. With a `module`, only those of that JIT function, and of the pieces
 * and patched forms that belong with it. */
MUST_CHECK struct error *deoptimizations_count(const struct profile *profile,
                                               const struct module *module,
                                               deoptimization_count_vec *counts);
/* Whole lines for the most frequent, and an empty one; nothing if there are none. */
MUST_CHECK struct error *deoptimizations_write_text(const struct profile *profile,
                                                    const struct module *module,
                                                    struct output *output);
