/* A sample profile in memory: a tree of calling contexts, each with the samples of its function.
 * In a profile without contexts the tree is one level deep, and inlinees hang in the samples. */
#pragma once

#include "pgo/model/name_table.h"
#include "pgo/model/tally.h"

/* A sorted array in the profile's arena. The vec.h macros that only read work on it. */
#define SORTED(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        u32 count, capacity;                                                                       \
    }

enum sample_attribute { WAS_INLINED = 1, SHOULD_BE_INLINED = 2, COPIED_INTO_BASE = 4 };

struct body_count {
    place where;
    u64 count;
};

/* Its place always has a body count. */
struct call_target {
    place where;
    u64 count;
    u32 name;
};

struct inlinee {
    place where;
    struct function_samples *samples;
};

struct function_samples {
    u32 name;
    u8 attributes;
    bool is_inlined, is_merged; /* what the pre-inliner has done with it */
    u64 total, head, checksum;
    SORTED(struct body_count) body;
    SORTED(struct call_target) targets; /* by place and name id */
    SORTED(struct inlinee) inlinees;    /* by place and name */
    struct context_node *node;          /* for the pre-inliner */
};

struct context_child {
    u64 key; /* LLVM's hash of the call, whose order decides ties */
    struct context_node *node;
};

struct context_node {
    u32 name;
    place call; /* in the parent */
    struct context_node *parent;
    struct function_samples *samples; /* NULL: only contexts below it were sampled */
    SORTED(struct context_child) children;
};

/* Set `names` and leave the rest zero. It must not move once it has contexts. */
struct sample_profile {
    struct name_table *names;
    bool has_contexts, has_probes, has_fs_discriminators, is_preinlined;
    struct context_node root;
    /* The heaviest samples that samples_merge() has refused, if their total is not 0. */
    u64 refused_total;
    u32 refused_name;
    bool is_filling;
    struct map roots; /* while it is: the root's children by key */
    struct arena arena;
};

void sample_profile_free(struct sample_profile *profile);
bool sample_profile_is_empty(const struct sample_profile *profile);
/* Adds all of `from`, which has the same names and may be freed afterwards. */
MUST_CHECK struct error *sample_profile_merge(struct sample_profile *into,
                                              const struct sample_profile *from);
void sample_profile_note_refusal(struct sample_profile *profile, u32 name, u64 total);

/* Multiplies every count. */
void sample_profile_scale(struct sample_profile *profile, u64 factor);

/* Keeping the root's children in order while they are added takes quadratic time. Between these
 * two calls they are in no order, and only context_child() and its callers may look them up. */
MUST_CHECK struct error *sample_profile_start_filling(struct sample_profile *profile);
void sample_profile_end_filling(struct sample_profile *profile);

/* Functions that give a pointer create what is missing, and give NULL when memory runs out. */

u64 context_key(const struct name_table *names, place call, u32 name);
/* Only looks. */
struct context_node *context_find_child(const struct context_node *parent, u64 key);
MUST_CHECK struct context_node *context_child(struct sample_profile *profile,
                                              struct context_node *parent, place call, u32 name);
/* Follows frames from the root. */
MUST_CHECK struct context_node *context_of_frames(struct sample_profile *profile, const u32 *frames,
                                                  size_t count);
/* `node` may be NULL, for chaining. */
MUST_CHECK struct function_samples *context_samples(struct sample_profile *profile,
                                                    struct context_node *node);
/* Makes `child` one of `parent`'s, under its `call` and `name`, which must be new there. */
MUST_CHECK struct error *context_attach(struct sample_profile *profile, struct context_node *parent,
                                        struct context_node *child);
void context_detach(struct context_node *parent, u64 key);

typedef VEC(struct context_node *) context_vec;
/* Appends every node but the root, breadth first. */
MUST_CHECK struct error *sample_profile_contexts(const struct sample_profile *profile,
                                                 context_vec *nodes);

MUST_CHECK struct function_samples *top_level_samples(struct sample_profile *profile, u32 name);
/* `samples` may be NULL, for chaining. */
MUST_CHECK struct function_samples *samples_inlinee(struct sample_profile *profile,
                                                    struct function_samples *samples, place where,
                                                    u32 name);
/* The pointer holds until the next change to the body. */
MUST_CHECK u64 *samples_body(struct sample_profile *profile, struct function_samples *samples,
                             place where);
MUST_CHECK struct error *samples_add_body(struct sample_profile *profile,
                                          struct function_samples *samples, place where, u64 count);
MUST_CHECK struct error *samples_add_target(struct sample_profile *profile,
                                            struct function_samples *samples, place where, u32 name,
                                            u64 count);
u64 samples_target_count(const struct function_samples *samples, place where, u32 name);
/* Deletes a call target, takes its count off the body, and returns how much that was. */
u64 samples_remove_call(struct function_samples *samples, place where, u32 name);
/* Adds all counts, unless the two have different checksums. Attributes stay as they are. */
MUST_CHECK struct error *samples_merge(struct sample_profile *profile,
                                       struct function_samples *into,
                                       const struct function_samples *from);

/* How often a context was entered. */
u64 samples_entry_estimate(const struct function_samples *samples);
/* How often the parent of `node` called it; both have samples. */
u64 context_call_weight(const struct context_node *node);
/* Raises each body count to at least the sum of its call targets. */
void samples_cover_calls(struct function_samples *samples);
/* Makes the total the sum of the body and of the inlinees' new totals. */
void samples_recompute_total(struct function_samples *samples);

static inline void count_add(u64 *count, u64 amount)
{
    *count = add_saturating(*count, amount);
}
