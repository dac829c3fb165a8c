/* Context-sensitive profiles by pseudo probes. */
#include "pgo/generate/context_index.h"
#include "pgo/generate/generate.h"
#include "pgo/generate/tail_calls.h"

/* What is known of one probe node under the current calls. */
struct node_state {
    size_t group;
    struct context_node *context;
    bool has_zeros;
};

struct probe_generator {
    struct sample_profile *profile;
    const struct profiled_binary *binary;
    const struct probe_table *probes;
    struct tail_calls tail_calls;
    struct coverage coverage;
    struct path_trie paths;
    struct context_index index;
    VEC(struct node_state) visits;
    size_t group; /* counts from 1 */
    u32_vec calls, jumps, caller_frames, frames;
};

static void generator_free(struct probe_generator *generator)
{
    tail_calls_free(&generator->tail_calls);
    coverage_free(&generator->coverage);
    path_trie_free(&generator->paths);
    context_index_free(&generator->index);
    vec_free(&generator->visits);
    vec_free(&generator->calls);
    vec_free(&generator->jumps);
    vec_free(&generator->caller_frames);
    vec_free(&generator->frames);
}

static struct error *append_frames(struct probe_generator *generator, u32 node, u32 index,
                                   u32_vec *frames)
{
    struct name_table *names = generator->profile->names;
    TRY(probe_node_callers(generator->probes, names, node, frames));
    u32 frame;
    TRY(name_table_add_frame(names, generator->probes->nodes.items[node].name, place_at(index, 0),
                             &frame));
    return vec_push(frames, frame);
}

/* A compiler cannot use a context past a call without a probe, so that cuts it. */
static struct error *append_call(struct probe_generator *generator, code_offset call,
                                 u32_vec *frames)
{
    const struct probe *probe = call_probe_at(generator->probes, call);
    if (probe)
        return append_frames(generator, probe->node, probe->index, frames);
    frames->count = 0;
    return NULL;
}

static struct error *append_tail_calls(struct probe_generator *generator, code_offset call,
                                       code_offset inner, u32_vec *frames)
{
    generator->jumps.count = 0;
    TRY(tail_calls_between(&generator->tail_calls, call, inner, &generator->jumps));
    vec_for_each (jump, &generator->jumps)
        TRY(append_call(generator, *jump, frames));
    return NULL;
}

static struct error *expand_calls(struct probe_generator *generator)
{
    generator->caller_frames.count = 0;
    vec_for_each (call, &generator->calls) {
        if (call != generator->calls.items)
            TRY(append_tail_calls(generator, call[-1], *call, &generator->caller_frames));
        TRY(append_call(generator, *call, &generator->caller_frames));
    }
    return NULL;
}

static struct error *find_context(struct probe_generator *generator, const struct probe *probe,
                                  struct context_node **context)
{
    const struct profgen_settings *settings = generator->binary->settings;
    u32_vec *frames = &generator->frames;
    frames->count = 0;
    TRY(vec_append(frames, generator->caller_frames.items, generator->caller_frames.count));
    if (generator->calls.count)
        TRY(append_tail_calls(generator, *vec_last(&generator->calls), probe->offset, frames));
    TRY(append_frames(generator, probe->node, 0, frames));
    u32 leaf = frames->items[--frames->count], path;
    labels_shorten(frames, settings->recursion_limit, settings->max_context_depth);
    frames->items[frames->count++] = leaf;
    TRY(path_trie_add(&generator->paths, frames->items, frames->count, &path));
    TRY_ALLOC(*context = context_index_node(&generator->index, path));
    return NULL;
}

static struct error *visit_probe(struct probe_generator *generator, const struct probe *probe,
                                 struct node_state **result)
{
    struct node_state *visit = *result = &generator->visits.items[probe->node];
    if (visit->group == generator->group)
        return NULL;
    *visit = (struct node_state){.group = generator->group};
    TRY(find_context(generator, probe, &visit->context));
    const struct probe_node *node = &generator->probes->nodes.items[probe->node];
    struct function_samples *samples;
    TRY_ALLOC(samples = context_samples(generator->profile, visit->context));
    samples->checksum = node->checksum;
    samples->attributes |= node->parent == NO_PROBE_NODE ? 0 : WAS_INLINED;
    return NULL;
}

/* A probe with the count 0 did not run; one without a count was optimized away. */
static struct error *add_zeros(struct probe_generator *generator, const struct probe_node *node,
                               struct function_samples *samples)
{
    for (u32 i = 0; i < node->probe_count; i++) {
        const struct probe *probe = &generator->probes->probes.items[node->first_probe + i];
        TRY_ALLOC(samples_body(generator->profile, samples,
                               place_at(probe->index, probe->discriminator)));
    }
    return NULL;
}

static struct error *add_inlined_call(struct probe_generator *generator,
                                      const struct probe_node *node,
                                      const struct context_node *context, u64 count)
{
    struct sample_profile *profile = generator->profile;
    if (node->parent == NO_PROBE_NODE || context->parent == &profile->root)
        return NULL;
    struct function_samples *caller;
    TRY_ALLOC(caller = context_samples(profile, context->parent));
    caller->checksum = generator->probes->nodes.items[node->parent].checksum;
    count_add(&caller->total, count);
    TRY(samples_add_body(profile, caller, context->call, count));
    return samples_add_target(profile, caller, context->call, context->name, count);
}

static struct error *add_block(struct probe_generator *generator, const struct probe *probe,
                               u64 count)
{
    const struct probe_node *node = &generator->probes->nodes.items[probe->node];
    struct node_state *visit;
    TRY(visit_probe(generator, probe, &visit));
    struct function_samples *samples = visit->context->samples;
    if (!visit->has_zeros)
        TRY(add_zeros(generator, node, samples));
    visit->has_zeros = true;
    count_add(&samples->total, count);
    TRY(samples_add_body(generator->profile, samples, place_at(probe->index, probe->discriminator),
                         count));
    if (probe->index != ENTRY_PROBE_INDEX)
        return NULL;
    count_add(&samples->head, count);
    return add_inlined_call(generator, node, visit->context, count);
}

static struct error *add_ranges(struct probe_generator *generator,
                                const struct counter_group *group)
{
    const struct probe_table *probes = generator->probes;
    TRY(coverage_add_group(&generator->coverage, group));
    TRY(coverage_finish(&generator->coverage));
    vec_for_each (stretch, &generator->coverage.stretches) {
        for (size_t i = probe_index_from(probes, stretch->start);
             i < probes->by_address.count && probes->by_address.items[i].offset < stretch->end;
             i++) {
            const struct probe *probe = &probes->by_address.items[i];
            if (probe->type == PROBE_BLOCK && stretch->count &&
                instruction_length(&generator->binary->code, probe->offset))
                TRY(add_block(generator, probe, stretch->count));
        }
    }
    return NULL;
}

static struct error *add_call(struct probe_generator *generator, const struct counter *branch)
{
    const struct probe *probe = call_probe_at(generator->probes, branch->from);
    if (!probe)
        return NULL;
    struct node_state *visit;
    TRY(visit_probe(generator, probe, &visit));
    struct function_samples *samples = visit->context->samples;
    count_add(&samples->total, branch->count);
    TRY(samples_add_body(generator->profile, samples, place_at(probe->index, 0), branch->count));
    const struct binary_function *callee =
        function_entered_at(&generator->binary->functions, branch->to);
    if (!callee)
        return NULL;
    return samples_add_target(generator->profile, samples,
                              place_at(probe->index, probe->discriminator), callee->callee_name,
                              branch->count);
}

struct error *generate_probe_contexts(struct sample_profile *profile,
                                      struct profiled_binary *binary,
                                      const struct counters *counters)
{
    SCOPED(generator_free)
    struct probe_generator generator = {profile, binary, .probes = &binary->probes};
    generator.index = (struct context_index){profile, .paths = &generator.paths};
    TRY(vec_extend_to(&generator.visits, binary->probes.nodes.count));
    if (binary->settings->infer_missing_frames)
        TRY(tail_calls_build(&generator.tail_calls, binary, counters));
    for (struct counter_group group = {0}; counters_next_group(&counters->all, &group);) {
        counters_show_progress(&counters->all, &group, "naming", binary->warnings);
        generator.group++;
        generator.calls.count = 0;
        TRY(path_trie_labels(&counters->contexts, group.context, &generator.calls));
        TRY(expand_calls(&generator));
        TRY(add_ranges(&generator, &group));
        for (const struct counter *branch = group.branches; branch < group.end; branch++)
            TRY(add_call(&generator, branch));
    }
    return NULL;
}
