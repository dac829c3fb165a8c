#include "pgo/generate/preinliner.h"

#include "pgo/generate/call_order.h"

/* The count at this cutoff is as hot as a call can be. */
enum { HOTTEST_CUTOFF = 100000 };

struct inline_candidate {
    struct function_samples *samples;
    u64 weight;
    u32 size;
};

struct preinliner {
    struct sample_profile *profile;
    const struct code_sizes *sizes;
    const struct profgen_settings *settings;
    u64 cold_count, hottest_count;
    VEC(struct function_samples *) by_function; /* each function's contexts, breadth first */
    u32_vec function_ends;                      /* for each name: where its contexts end */
    VEC(struct inline_candidate) queue;         /* a heap */
};

static void preinliner_free(struct preinliner *inliner)
{
    vec_free(&inliner->by_function);
    vec_free(&inliner->function_ends);
    vec_free(&inliner->queue);
}

static struct error *group_by_function(struct preinliner *inliner, const context_vec *contexts)
{
    TRY(vec_extend_to(&inliner->function_ends, inliner->profile->names->texts.strings.count + 1));
    u32 *ends = inliner->function_ends.items;
    vec_for_each (context, contexts)
        ends[(*context)->name + 1] += (*context)->samples != NULL;
    for (size_t i = 1; i < inliner->function_ends.count; i++)
        ends[i] += ends[i - 1];
    TRY(vec_extend_to(&inliner->by_function, *vec_last(&inliner->function_ends)));
    vec_for_each (context, contexts) {
        if ((*context)->samples) {
            (*context)->samples->node = *context;
            inliner->by_function.items[ends[(*context)->name]++] = (*context)->samples;
        }
    }
    return NULL;
}

static struct error *attach_copy(struct sample_profile *profile, struct context_node *parent,
                                 place call, const struct context_node *from,
                                 struct context_node **copy)
{
    struct context_node *node, *ignored;
    TRY_ALLOC(*copy = node = arena_alloc(&profile->arena, sizeof *node));
    *node = (struct context_node){.name = from->name, .call = call, .samples = from->samples};
    if (node->samples)
        node->samples->node = node;
    vec_for_each (child, &from->children)
        TRY(attach_copy(profile, node, child->node->call, child->node, &ignored));
    return context_attach(profile, parent, node);
}

static struct error *merge_samples(struct sample_profile *profile, struct context_node *into,
                                   struct function_samples *from)
{
    if (from && !into->samples) {
        into->samples = from;
        from->node = into;
    } else if (from) {
        from->is_merged = true;
        into->samples->attributes |= from->attributes & SHOULD_BE_INLINED;
        return samples_merge(profile, into->samples, from);
    }
    return NULL;
}

/* Merges the subtree at `from` in below `parent`, whose child it leaves in `to`. The subtree can
 * gain nodes meanwhile, so its children are followed by key. */
static struct error *merge_subtree(struct sample_profile *profile, struct context_node *parent,
                                   place call, struct context_node *from, bool copies,
                                   struct context_node **to)
{
    *to = context_find_child(parent, context_key(profile->names, call, from->name));
    if (!*to && copies)
        return attach_copy(profile, parent, call, from, to);
    if (!*to) {
        from->call = call;
        return context_attach(profile, parent, *to = from);
    }
    TRY(merge_samples(profile, *to, from->samples));
    for (size_t next = 0; next < from->children.count;) {
        struct context_child child = from->children.items[next];
        struct context_node *ignored;
        TRY(merge_subtree(profile, *to, child.node->call, child.node, copies, &ignored));
        next = count_up_to(from->children.items, from->children.count, key, child.key);
    }
    from->children.count = 0;
    return NULL;
}

/* The node below `start` that is reached by the calls from the top of the tree down to `node`. */
static const struct context_node *follow_calls(const struct name_table *names,
                                               const struct context_node *start,
                                               const struct context_node *node)
{
    if (!node->parent->parent)
        return node->name == start->name ? start : NULL;
    const struct context_node *above = follow_calls(names, start, node->parent);
    return above ? context_find_child(above, context_key(names, node->call, node->name)) : NULL;
}

/* In a recursion, a part of the subtree may belong where the subtree itself is. LLVM then merges
 * into the old nodes, and to get its counts those must stay in place until the end. */
static struct error *promote(struct sample_profile *profile, struct context_node *node,
                             struct context_node **base)
{
    struct context_node *parent = node->parent;
    u64 key = context_key(profile->names, node->call, node->name);
    bool meets_itself = follow_calls(profile->names, node, node) != NULL;
    TRY(merge_subtree(profile, &profile->root, 0, node, meets_itself, base));
    context_detach(parent, key);
    return NULL;
}

static struct error *merge_into_base(struct preinliner *inliner, u32 name,
                                     struct context_node **base)
{
    struct sample_profile *profile = inliner->profile;
    *base = context_find_child(&profile->root, context_key(profile->names, 0, name));
    const u32 *ends = inliner->function_ends.items;
    for (u32 i = name ? ends[name - 1] : 0; i < ends[name]; i++) {
        const struct function_samples *samples = inliner->by_function.items[i];
        if (!samples->is_inlined && !samples->is_merged && samples->node != *base)
            TRY(promote(profile, samples->node, base));
    }
    return NULL;
}

static u32 size_of(const struct preinliner *inliner, const struct context_node *node)
{
    if (!inliner->settings->use_context_cost)
        return node->samples->body.count;
    return code_size_of(inliner->sizes, inliner->profile->names, node);
}

static bool ranks_lower(const struct preinliner *inliner, const struct inline_candidate *a,
                        const struct inline_candidate *b)
{
    if (!a->size != !b->size)
        return !b->size;
    if (a->weight != b->weight)
        return a->weight < b->weight;
    if (a->size != b->size)
        return a->size > b->size;
    const struct name_table *names = inliner->profile->names;
    return name_guid(names, a->samples->name) < name_guid(names, b->samples->name);
}

static void sift_up(struct preinliner *inliner, size_t hole, struct inline_candidate candidate)
{
    struct inline_candidate *heap = inliner->queue.items;
    for (; hole && ranks_lower(inliner, &heap[(hole - 1) / 2], &candidate); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = candidate;
}

/* The hole sinks to the bottom first, so that equal candidates leave in the order of a C++ heap. */
static struct inline_candidate pop_best(struct preinliner *inliner)
{
    struct inline_candidate *heap = inliner->queue.items, best = heap[0];
    size_t count = --inliner->queue.count, hole = 0;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && !ranks_lower(inliner, &heap[child + 1], &heap[child]);
        heap[hole] = heap[child];
    }
    sift_up(inliner, hole, heap[count]);
    return best;
}

static struct error *queue_callees(struct preinliner *inliner, const struct context_node *caller)
{
    vec_for_each (child, &caller->children) {
        const struct context_node *node = child->node;
        if (!node->samples)
            continue;
        TRY(vec_reserve(&inliner->queue, 1));
        sift_up(inliner, inliner->queue.count++,
                (struct inline_candidate){node->samples, context_call_weight(node),
                                          size_of(inliner, node)});
    }
    return NULL;
}

/* The size that a call may have grows with its weight. */
static bool should_inline(const struct preinliner *inliner,
                          const struct inline_candidate *candidate)
{
    const struct profgen_settings *settings = inliner->settings;
    bool was_inlined = candidate->samples->attributes & WAS_INLINED;
    if (settings->replay_preinline)
        return was_inlined;
    u32 limit = (u32)settings->cold_inline_threshold;
    if (candidate->weight > inliner->cold_count) {
        double cold = (double)inliner->cold_count;
        double hotness =
            ((double)candidate->weight - cold) / ((double)inliner->hottest_count - cold);
        double scaled = (double)settings->hot_inline_threshold * MIN(hotness, 1.0) * 100;
        limit = (u32)(i64)(scaled + (double)settings->cold_inline_threshold + 1);
        limit *= was_inlined ? (u32)settings->previous_inlining_multiplier : 1;
    }
    return candidate->size < limit;
}

static struct error *inline_into(struct preinliner *inliner, const struct context_node *base)
{
    const struct profgen_settings *settings = inliner->settings;
    u32 size = size_of(inliner, base), budget = size * (u32)settings->growth_limit;
    budget = MAX(MIN(budget, (u32)settings->size_limit_max), (u32)settings->size_limit_min);
    inliner->queue.count = 0;
    TRY(queue_callees(inliner, base));
    while (inliner->queue.count && size < budget) {
        struct inline_candidate candidate = pop_best(inliner);
        if (!should_inline(inliner, &candidate))
            continue;
        candidate.samples->is_inlined = true;
        candidate.samples->attributes |= SHOULD_BE_INLINED;
        size += candidate.size;
        TRY(queue_callees(inliner, candidate.samples->node));
    }
    return NULL;
}

static void drop_others(struct context_node *node)
{
    vec_for_each (child, &node->children) {
        if (node->parent && child->node->samples && !child->node->samples->is_inlined)
            child->node->samples = NULL;
        drop_others(child->node);
    }
}

struct error *preinline(struct sample_profile *profile, const struct code_sizes *sizes,
                        const struct profile_summary *summary, u64 cold_count,
                        const struct profgen_settings *settings)
{
    SCOPED(preinliner_free)
    struct preinliner inliner = {profile, sizes, settings, cold_count,
                                 .hottest_count = summary_count_at(summary, HOTTEST_CUTOFF)};
    AUTO_VEC context_vec contexts = {0};
    AUTO_VEC u32_vec order = {0};
    TRY(sample_profile_contexts(profile, &contexts));
    TRY(group_by_function(&inliner, &contexts));
    TRY(call_order(profile, &contexts, cold_count, settings->sort_components, &order));
    vec_for_each (name, &order) {
        struct context_node *base;
        TRY(merge_into_base(&inliner, *name, &base));
        if (base && base->samples)
            TRY(inline_into(&inliner, base));
    }
    drop_others(&profile->root);
    profile->is_preinlined = true;
    return NULL;
}
