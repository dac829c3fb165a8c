/* Profiles without calling contexts, by lines or by probes. */
#include "pgo/generate/generate.h"

enum { STRETCHES_PER_REPORT = 256 };

/* What the instructions of one location add up to. */
struct location_sum {
    struct function_samples *samples; /* of its innermost function; NULL until needed */
    u64 bytes_run, highest_count;
    bool is_covered;
};

struct flat {
    struct sample_profile *profile;
    struct profiled_binary *binary;
    struct coverage coverage;
    VEC(struct location_sum) sums;                /* by location */
    VEC(struct function_samples *) probe_samples; /* by probe node */
};

static void flat_free(struct flat *flat)
{
    coverage_free(&flat->coverage);
    vec_free(&flat->sums);
    vec_free(&flat->probe_samples);
}

/* A compiler takes a count of 0 for cold code, and no count for unknown. So every instruction of a
 * function that ran gets a count. */
static struct error *cover(struct flat *flat, const struct counter_group *group)
{
    const struct function_table *functions = &flat->binary->functions;
    AUTO_VEC u8_vec has_run = {0};
    TRY(vec_extend_to(&has_run, functions->functions.count));
    for (const struct counter *range = group->ranges; range < group->branches; range++) {
        const struct function_range *holder = function_range_at(functions, range->from);
        if (holder)
            has_run.items[holder->function] = true;
    }
    vec_for_each (range, &functions->ranges)
        if (has_run.items[range->function] || flat->binary->settings->fill_zero_for_all)
            TRY(coverage_add(&flat->coverage, (struct stretch){range->start, range->end, 0}));
    TRY(coverage_add_group(&flat->coverage, group));
    return coverage_finish(&flat->coverage);
}

static struct error *locate(struct flat *flat, code_offset offset, u32 *location)
{
    TRY(location_at(&flat->binary->locations, offset, location));
    return LIKELY(*location < flat->sums.count) ? NULL : vec_extend_to(&flat->sums, *location + 1);
}

static struct function_samples *samples_at(struct flat *flat, u32 location)
{
    const struct location_map *locations = &flat->binary->locations;
    struct location_sum *sum = &flat->sums.items[location];
    u32 caller = path_parent(&locations->stacks, location);
    u32 name = location_function(locations, location);
    if (!sum->samples)
        sum->samples = caller == EMPTY_PATH
                           ? top_level_samples(flat->profile, name)
                           : samples_inlinee(flat->profile, samples_at(flat, caller),
                                             location_place(locations, caller), name);
    return sum->samples;
}

static struct error *sum_instructions(struct flat *flat)
{
    const struct instruction_map *code = &flat->binary->code;
    vec_for_each (stretch, &flat->coverage.stretches) {
        size_t done = (size_t)(stretch - flat->coverage.stretches.items);
        if (done % STRETCHES_PER_REPORT == 0)
            warnings_progress(flat->binary->warnings, "naming", done,
                              flat->coverage.stretches.count);
        for_each_instruction (offset, code, stretch) {
            u32 location;
            TRY(locate(flat, offset, &location));
            struct location_sum *sum = &flat->sums.items[location];
            count_add(&sum->bytes_run,
                      multiply_saturating(stretch->count, instruction_length(code, offset)));
            sum->highest_count = MAX(sum->highest_count, stretch->count);
            sum->is_covered = true;
        }
    }
    return NULL;
}

static struct error *add_line_bodies(struct flat *flat)
{
    const struct location_map *locations = &flat->binary->locations;
    TRY(sum_instructions(flat));
    for (u32 location = EMPTY_PATH + 1; location < flat->sums.count; location++) {
        const struct location_sum *sum = &flat->sums.items[location];
        if (!sum->is_covered)
            continue;
        u64 *body;
        TRY_ALLOC(samples_at(flat, location));
        TRY_ALLOC(
            body = samples_body(flat->profile, sum->samples, location_place(locations, location)));
        u64 count =
            multiply_saturating(sum->highest_count, location_duplication(locations, location));
        /* gcc 16 numbers the copies that it makes of a statement, and each ran on its own. */
        *body = locations->form == DISCRIMINATORS_IN_FIELDS ? add_saturating(*body, count)
                                                            : MAX(*body, count);
        for (u32 level = location; level != EMPTY_PATH;
             level = path_parent(&locations->stacks, level))
            count_add(&flat->sums.items[level].samples->total, sum->bytes_run);
    }
    return NULL;
}

static struct error *add_line_call(struct flat *flat, const struct counter *branch, u32 callee)
{
    u32 location;
    TRY(locate(flat, branch->from, &location));
    struct function_samples *samples;
    if (location != EMPTY_PATH) {
        TRY_ALLOC(samples = samples_at(flat, location));
        TRY(samples_add_target(flat->profile, samples,
                               location_place(&flat->binary->locations, location), callee,
                               branch->count));
    }
    TRY_ALLOC(samples = top_level_samples(flat->profile, callee));
    count_add(&samples->head, branch->count);
    return NULL;
}

/* An inlined call that lost its probe leaves the callee at the top level. */
static bool is_outermost(const struct probe_node *node)
{
    return node->parent == NO_PROBE_NODE || !node->call_index;
}

static struct function_samples *samples_of_node(struct flat *flat, u32 index)
{
    const struct probe_node *node = &flat->binary->probes.nodes.items[index];
    struct function_samples **samples = &flat->probe_samples.items[index];
    if (!*samples)
        *samples = is_outermost(node)
                       ? top_level_samples(flat->profile, node->name)
                       : samples_inlinee(flat->profile, samples_of_node(flat, node->parent),
                                         place_at(node->call_index, 0), node->name);
    if (*samples)
        (*samples)->checksum = node->checksum;
    return *samples;
}

static struct error *add_probe(struct flat *flat, const struct probe *probe, u64 count)
{
    struct function_samples *samples;
    TRY_ALLOC(samples = samples_of_node(flat, probe->node));
    if (probe->index == ENTRY_PROBE_INDEX)
        count_add(&samples->head, count);
    const struct probe_node *nodes = flat->binary->probes.nodes.items;
    for (u32 node = probe->node;; node = nodes[node].parent) {
        count_add(&flat->probe_samples.items[node]->total, count);
        if (is_outermost(&nodes[node]))
            break;
    }
    return samples_add_body(flat->profile, samples, place_at(probe->index, probe->discriminator),
                            count);
}

static struct error *add_probe_bodies(struct flat *flat)
{
    const struct probe_table *probes = &flat->binary->probes;
    TRY(vec_extend_to(&flat->probe_samples, probes->nodes.count));
    vec_for_each (probe, &probes->by_address) {
        const struct stretch *stretch = vec_floor(&flat->coverage.stretches, start, probe->offset);
        if (stretch && probe->offset < stretch->end &&
            instruction_length(&flat->binary->code, probe->offset))
            TRY(add_probe(flat, probe, stretch->count));
    }
    return NULL;
}

static struct error *add_probe_call(struct flat *flat, const struct counter *branch, u32 callee)
{
    const struct probe *probe = call_probe_at(&flat->binary->probes, branch->from);
    if (!probe)
        return NULL;
    struct function_samples *samples;
    TRY_ALLOC(samples = samples_of_node(flat, probe->node));
    return samples_add_target(flat->profile, samples, place_at(probe->index, 0), callee,
                              branch->count);
}

struct error *generate_flat(struct sample_profile *profile, struct profiled_binary *binary,
                            const struct counters *counters)
{
    SCOPED(flat_free) struct flat flat = {profile, .binary = binary};
    struct counter_group group = {0};
    counters_next_group(&counters->all, &group);
    TRY(cover(&flat, &group));
    TRY(binary->probe_file ? add_probe_bodies(&flat) : add_line_bodies(&flat));
    for (const struct counter *branch = group.branches; branch < group.end; branch++) {
        const struct binary_function *callee = function_entered_at(&binary->functions, branch->to);
        if (callee)
            TRY(binary->probe_file ? add_probe_call(&flat, branch, callee->callee_name)
                                   : add_line_call(&flat, branch, callee->callee_name));
    }
    vec_for_each (child, &profile->root.children) {
        samples_cover_calls(child->node->samples);
        if (binary->settings->update_totals)
            samples_recompute_total(child->node->samples);
    }
    return NULL;
}
