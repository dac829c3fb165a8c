#include "pgo/generate/post_process.h"

#include "pgo/generate/preinliner.h"

/* The node of `profile` for the innermost `depth` frames of `node`, which is of another profile. */
static struct context_node *shortened(struct sample_profile *profile,
                                      const struct context_node *node, i64 depth)
{
    if (depth <= 1 || !node->parent->parent)
        return context_child(profile, &profile->root, 0, node->name);
    struct context_node *parent = shortened(profile, node->parent, depth - 1);
    return parent ? context_child(profile, parent, node->call, node->name) : NULL;
}

static struct error *add_to(struct sample_profile *profile, struct context_node *node,
                            const struct function_samples *samples)
{
    TRY_ALLOC(context_samples(profile, node));
    return samples_merge(profile, node->samples, samples);
}

/* What is still cold after merging stays only if it can join a context that was not cold. */
static struct error *put_back(struct sample_profile *profile, const struct sample_profile *merged,
                              u64 lowest_kept)
{
    AUTO_VEC context_vec nodes = {0};
    TRY(sample_profile_contexts(merged, &nodes));
    vec_for_each (node, &nodes) {
        const struct function_samples *samples = (*node)->samples;
        struct context_node *home;
        TRY_ALLOC(home = shortened(profile, *node, INT64_MAX));
        if (samples && (home->samples || samples->total >= lowest_kept))
            TRY(add_to(profile, home, samples));
    }
    return NULL;
}

static struct error *merge_cold(struct sample_profile *profile, u64 hot_count,
                                const struct profgen_settings *settings)
{
    bool merges = settings->merge_cold == NOT_SET ? !settings->preinline : settings->merge_cold;
    if (!merges && !settings->trim_cold)
        return NULL;
    AUTO_VEC context_vec nodes = {0};
    TRY(sample_profile_contexts(profile, &nodes));
    SCOPED(sample_profile_free) struct sample_profile merged = {.names = profile->names};
    vec_for_each (item, &nodes) {
        struct context_node *node = *item;
        /* Trimming alone leaves the pre-inliner's decisions as they are. */
        bool is_protected = !merges && settings->preinline && node->parent != &profile->root;
        if (!node->samples || node->samples->total >= hot_count || is_protected)
            continue;
        if (merges)
            TRY(add_to(&merged, shortened(&merged, node, settings->cold_context_depth),
                       node->samples));
        node->samples = NULL;
    }
    sample_profile_note_refusal(profile, merged.refused_name, merged.refused_total);
    return put_back(profile, &merged, settings->trim_cold ? hot_count : 0);
}

/* Adds to a top-level profile, which takes the attributes of the first that it gets. */
static struct error *add_to_base(struct sample_profile *profile, struct context_node *top,
                                 struct function_samples *samples, bool may_take)
{
    struct context_node *base;
    TRY_ALLOC(base = context_child(profile, top, 0, samples->name));
    if (!base->samples && may_take) {
        base->samples = samples;
        return NULL;
    }
    u8 attributes = base->samples ? base->samples->attributes : samples->attributes;
    TRY(add_to(profile, base, samples));
    base->samples->attributes = attributes;
    return NULL;
}

static struct error *nest_in(struct sample_profile *profile, struct function_samples *caller,
                             const struct context_node *callee, u8 more_attributes)
{
    u32 count_before = caller->inlinees.count;
    struct function_samples *inlinee;
    TRY_ALLOC(inlinee = samples_inlinee(profile, caller, callee->call, callee->name));
    if (caller->inlinees.count > count_before)
        *inlinee = *callee->samples;
    inlinee->attributes |= more_attributes;
    count_add(&caller->total, callee->samples->total);
    u64 calls = samples_remove_call(caller, callee->call, callee->name);
    caller->total -= MIN(calls, caller->total);
    return NULL;
}

/* Makes each context an inlinee of its parent, or if that has no samples a child of `top`. */
static struct error *nest_below(struct sample_profile *profile, struct context_node *node,
                                struct context_node *top, bool copies_into_base)
{
    vec_for_each (child, &node->children) {
        TRY(nest_below(profile, child->node, top, copies_into_base));
        struct function_samples *samples = child->node->samples;
        if (samples && (!node->samples || copies_into_base))
            TRY(add_to_base(profile, top, samples, !node->samples));
        if (samples && node->samples)
            TRY(nest_in(profile, node->samples, child->node,
                        copies_into_base ? COPIED_INTO_BASE : 0));
    }
    return NULL;
}

static struct error *nest(struct sample_profile *profile, bool copies_into_base)
{
    struct context_node tree = profile->root;
    profile->root = (struct context_node){0};
    profile->has_contexts = false;
    TRY(sample_profile_start_filling(profile));
    TRY(nest_below(profile, &tree, &profile->root, copies_into_base));
    sample_profile_end_filling(profile);
    return NULL;
}

static struct error *run_preinliner(struct sample_profile *profile, struct binary_list binaries,
                                    const struct profile_summary *summary, u64 cold_count,
                                    const struct profgen_settings *settings)
{
    SCOPED(code_sizes_free) struct code_sizes sizes = {0};
    for (size_t i = 0; settings->use_context_cost && i < binaries.count; i++)
        TRY(code_sizes_add(&sizes, &binaries.items[i]));
    return preinline(profile, &sizes, summary, cold_count, settings);
}

/* Every translation unit has functions of these names, so their profiles are a mixture. */
static bool is_ambiguous(const struct name_table *names, u32 name)
{
    const char *text = name_text(names, name);
    return starts_with(text, "__cxx_global_var_init") || starts_with(text, "__tls_init");
}

static void drop_ambiguous_inlinees(const struct name_table *names,
                                    struct function_samples *samples)
{
    u32 kept = 0;
    vec_for_each (inlinee, &samples->inlinees) {
        drop_ambiguous_inlinees(names, inlinee->samples);
        if (!is_ambiguous(names, inlinee->samples->name))
            samples->inlinees.items[kept++] = *inlinee;
    }
    samples->inlinees.count = kept;
}

/* Also drops those with a total below `lowest_kept`, and then nodes that hold nothing. */
static void drop_unwanted(const struct name_table *names, struct context_node *node,
                          u64 lowest_kept)
{
    u32 kept = 0;
    vec_for_each (child, &node->children) {
        struct function_samples **samples = &child->node->samples;
        if (*samples && (is_ambiguous(names, (*samples)->name) || (*samples)->total < lowest_kept))
            *samples = NULL;
        if (*samples)
            drop_ambiguous_inlinees(names, *samples);
        drop_unwanted(names, child->node, lowest_kept);
        if (*samples || child->node->children.count)
            node->children.items[kept++] = *child;
    }
    node->children.count = kept;
}

static void mark_for_inlining(struct function_samples *samples)
{
    samples->attributes |= SHOULD_BE_INLINED;
    vec_for_each (inlinee, &samples->inlinees)
        mark_for_inlining(inlinee->samples);
}

static void mark_preinlined(struct sample_profile *profile)
{
    vec_for_each (child, &profile->root.children)
        mark_for_inlining(child->node->samples);
    profile->is_preinlined = true;
}

static u64 threshold(const struct profile_summary *summary, i64 given, i64 cutoff)
{
    return given == NOT_SET ? summary_count_at(summary, cutoff) : (u64)given;
}

struct error *post_process(struct sample_profile *profile, struct binary_list binaries,
                           const struct profgen_settings *settings)
{
    struct profile_summary summary = {0};
    if (profile->has_contexts || settings->trim_cold)
        TRY(profile_summarize(profile, &summary));
    u64 cold_count = threshold(&summary, settings->cold_count, settings->cold_cutoff);
    if (!profile->has_contexts) {
        drop_unwanted(profile->names, &profile->root, settings->trim_cold ? cold_count : 0);
        if (settings->mark_preinlined)
            mark_preinlined(profile);
        return NULL;
    }
    if (settings->preinline)
        TRY(run_preinliner(profile, binaries, &summary, cold_count, settings));
    TRY(merge_cold(profile, threshold(&summary, settings->hot_count, settings->hot_cutoff),
                   settings));
    if (settings->nest)
        TRY(nest(profile, settings->merged_base_profiles));
    drop_unwanted(profile->names, &profile->root, 0);
    return NULL;
}
