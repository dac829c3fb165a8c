/* How many bytes of machine code a function has where it stands alone and wherever it was inlined.
 * The pre-inliner takes that as the cost of inlining it. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/model/sample_profile.h"

/* A tree that starts at a function and leads out through the calls that it was inlined at. */
struct size_node {
    bool has_size;
    u32 size;
    u32 binary;      /* the first that gave it a size */
    u32 first_child; /* the one with the lowest key, or 0 */
    u64 key;
};

/* All zeros is empty. */
struct code_sizes {
    VEC(struct size_node) nodes; /* the root first */
    struct map children;         /* (node, context_key()) */
    u32 binary_count;
};

/* Measures the functions that are marked as sampled. */
MUST_CHECK struct error *code_sizes_add(struct code_sizes *sizes, struct profiled_binary *binary);
void code_sizes_free(struct code_sizes *sizes);

/* Under the longest matching chain of callers; failing that, of any copy of the function. */
u32 code_size_of(const struct code_sizes *sizes, const struct name_table *names,
                 const struct context_node *context);
