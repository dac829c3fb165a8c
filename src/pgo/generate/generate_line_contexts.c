/* Context-sensitive profiles by lines. Unlike flat ones they have no zero counts, and their totals
 * count instructions, not bytes. */
#include "pgo/generate/context_index.h"
#include "pgo/generate/generate.h"

struct line_generator {
    struct sample_profile *profile;
    struct profiled_binary *binary;
    struct coverage coverage;
};

static struct error *add_stretch(struct line_generator *generator, struct function_samples *samples,
                                 const struct stretch *stretch)
{
    struct location_map *locations = &generator->binary->locations;
    u32 previous = EMPTY_PATH, location;
    for_each_instruction (offset, locations->code, stretch) {
        TRY(location_at(locations, offset, &location));
        if (location == EMPTY_PATH)
            continue;
        count_add(&samples->total, stretch->count);
        if (location == previous)
            continue;
        previous = location;
        u64 *body;
        TRY_ALLOC(
            body = samples_body(generator->profile, samples, location_place(locations, location)));
        u64 count = multiply_saturating(stretch->count, location_duplication(locations, location));
        *body = MAX(*body, count);
    }
    return NULL;
}

static struct error *add_ranges(struct line_generator *generator, struct function_samples *samples,
                                const struct counter_group *group)
{
    TRY(coverage_add_group(&generator->coverage, group));
    TRY(coverage_finish(&generator->coverage));
    vec_for_each (stretch, &generator->coverage.stretches)
        if (stretch->count)
            TRY(add_stretch(generator, samples, stretch));
    return NULL;
}

static struct error *note_inlining(struct line_generator *generator,
                                   struct function_samples *samples,
                                   const struct counter_group *group)
{
    struct location_map *locations = &generator->binary->locations;
    for (const struct counter *counter = group->ranges; counter < group->end; counter++) {
        u32 location;
        TRY(location_at(locations, counter->from, &location));
        if (location != EMPTY_PATH && path_parent(&locations->stacks, location) != EMPTY_PATH)
            samples->attributes |= WAS_INLINED;
    }
    return NULL;
}

static struct error *add_call(struct line_generator *generator, struct context_node *caller,
                              const struct counter *branch)
{
    struct location_map *locations = &generator->binary->locations;
    const struct binary_function *callee =
        function_entered_at(&generator->binary->functions, branch->to);
    if (!callee)
        return NULL;
    u32 location = EMPTY_PATH;
    if (caller->samples)
        TRY(location_at(locations, branch->from, &location));
    if (location != EMPTY_PATH)
        TRY(samples_add_target(generator->profile, caller->samples,
                               location_place(locations, location), callee->callee_name,
                               branch->count));
    /* llvm-profgen does not decode this discriminator, so the entries may get a context apart. */
    place call = location == EMPTY_PATH ? 0 : location_raw_place(locations, location);
    struct function_samples *samples;
    TRY_ALLOC(samples =
                  context_samples(generator->profile, context_child(generator->profile, caller,
                                                                    call, callee->callee_name)));
    count_add(&samples->head, branch->count);
    return NULL;
}

/* No branch enters an inlined function, so its caller learns the count from its body. */
static struct error *infer_calls(struct sample_profile *profile, struct context_node *node)
{
    vec_for_each (child, &node->children)
        TRY(infer_calls(profile, child->node));
    if (!node->samples || node->samples->head || node->parent == &profile->root)
        return NULL;
    u64 count = samples_entry_estimate(node->samples);
    count += !count && !node->samples->body.count;
    struct function_samples *caller;
    TRY_ALLOC(caller = context_samples(profile, node->parent));
    count_add(&caller->total, count);
    TRY(samples_add_target(profile, caller, node->call, node->name, count));
    return samples_add_body(profile, caller, node->call, count);
}

static void finish_counts(struct context_node *node, bool updates_totals)
{
    vec_for_each (child, &node->children)
        finish_counts(child->node, updates_totals);
    if (node->samples && updates_totals)
        samples_recompute_total(node->samples);
    if (node->samples)
        samples_cover_calls(node->samples);
}

static void generator_free(struct line_generator *generator)
{
    coverage_free(&generator->coverage);
}

struct error *generate_line_contexts(struct sample_profile *profile, struct profiled_binary *binary,
                                     const struct counters *counters)
{
    SCOPED(generator_free) struct line_generator generator = {profile, .binary = binary};
    SCOPED(context_index_free) struct context_index index = {profile, .paths = &counters->contexts};
    for (struct counter_group group = {0}; counters_next_group(&counters->all, &group);) {
        counters_show_progress(&counters->all, &group, "naming", binary->warnings);
        struct context_node *node;
        TRY_ALLOC(node = context_index_node(&index, group.context));
        if (group.context != EMPTY_PATH) {
            TRY_ALLOC(context_samples(profile, node));
            TRY(add_ranges(&generator, node->samples, &group));
            if (counters->knows_inlining)
                TRY(note_inlining(&generator, node->samples, &group));
        }
        for (const struct counter *branch = group.branches; branch < group.end; branch++)
            TRY(add_call(&generator, node, branch));
    }
    TRY(infer_calls(profile, &profile->root));
    finish_counts(&profile->root, binary->settings->update_totals);
    return NULL;
}
