#include "pgo/model/profile_summary.h"

static const u32 cutoffs[CUTOFF_COUNT] = {10000,  100000, 200000, 300000, 400000, 500000,
                                          600000, 700000, 800000, 900000, 950000, 990000,
                                          999000, 999900, 999990, 999999};

static struct error *add_counts(const struct function_samples *samples, struct map *frequencies)
{
    vec_for_each (body, &samples->body)
        TRY(map_add(frequencies, body->count, 0, 1));
    vec_for_each (inlinee, &samples->inlinees)
        if (!(inlinee->samples->attributes & COPIED_INTO_BASE))
            TRY(add_counts(inlinee->samples, frequencies));
    return NULL;
}

static int compare_descending(const void *a, const void *b)
{
    return COMPARE(((const struct map_entry *)b)->key1, ((const struct map_entry *)a)->key1);
}

static void find_cutoffs(const struct map *frequencies, struct profile_summary *summary)
{
    struct summary_cutoff reached = {0};
    u64 sum = 0;
    for (size_t i = 0, next = 0; i < CUTOFF_COUNT; i++) {
        u64 wanted = (u64)((unsigned __int128)summary->total * cutoffs[i] / CUTOFF_SCALE);
        for (; sum < wanted && next < frequencies->entries.count; next++) {
            const struct map_entry *group = &frequencies->entries.items[next];
            count_add(&sum, multiply_saturating(group->key1, group->value));
            reached.count = group->key1;
            reached.how_many += group->value;
        }
        reached.per_million = cutoffs[i];
        summary->cutoffs[i] = reached;
    }
}

static struct error *summarize_functions(const struct sample_profile *profile,
                                         struct profile_summary *summary)
{
    *summary = (struct profile_summary){0};
    SCOPED(map_free) struct map frequencies = {0};
    vec_for_each (child, &profile->root.children) {
        const struct function_samples *samples = child->node->samples;
        summary->function_count++;
        summary->highest_head = MAX(summary->highest_head, samples->head);
        TRY(add_counts(samples, &frequencies));
    }
    vec_sort(&frequencies.entries, compare_descending);
    vec_for_each (group, &frequencies.entries) {
        count_add(&summary->total, multiply_saturating(group->key1, group->value));
        summary->count_count += group->value;
        summary->highest_count = MAX(summary->highest_count, group->key1);
    }
    find_cutoffs(&frequencies, summary);
    return NULL;
}

struct error *profile_summarize(const struct sample_profile *profile,
                                struct profile_summary *summary)
{
    if (!profile->has_contexts)
        return summarize_functions(profile, summary);
    AUTO_VEC context_vec nodes = {0};
    TRY(sample_profile_contexts(profile, &nodes));
    SCOPED(sample_profile_free) struct sample_profile merged = {.names = profile->names};
    vec_for_each (node, &nodes) {
        struct function_samples *sum;
        if (!(*node)->samples)
            continue;
        TRY_ALLOC(sum = top_level_samples(&merged, (*node)->name));
        TRY(samples_merge(&merged, sum, (*node)->samples));
    }
    return summarize_functions(&merged, summary);
}

u64 summary_count_at(const struct profile_summary *summary, i64 per_million)
{
    size_t i = 0;
    while (i < CUTOFF_COUNT - 1 && summary->cutoffs[i].per_million < per_million)
        i++;
    return summary->cutoffs[i].count;
}

struct function_density {
    u64 sum, entry_count;
    double density;
};

static void measure(const struct function_samples *samples, struct function_density *function)
{
    function->entry_count += samples->body.count;
    vec_for_each (body, &samples->body)
        count_add(&function->sum, body->count);
    vec_for_each (inlinee, &samples->inlinees)
        measure(inlinee->samples, function);
}

static int compare_densities(const void *a, const void *b)
{
    const struct function_density *left = a, *right = b;
    return left->density != right->density ? COMPARE(right->density, left->density)
                                           : COMPARE(left->sum, right->sum);
}

struct error *profile_density(const struct sample_profile *profile, i64 per_million,
                              double *density)
{
    AUTO_VEC context_vec nodes = {0};
    TRY(sample_profile_contexts(profile, &nodes));
    AUTO_VEC VEC(struct function_density) functions = {0};
    u64 total = 0, covered = 0;
    vec_for_each (node, &nodes) {
        struct function_density function = {0};
        if ((*node)->samples)
            measure((*node)->samples, &function);
        if (!function.entry_count)
            continue;
        function.density = (double)function.sum / (double)function.entry_count;
        count_add(&total, function.sum);
        TRY(vec_push(&functions, function));
    }
    vec_sort(&functions, compare_densities);
    *density = 0;
    vec_for_each (function, &functions) {
        if ((float)covered >= (float)total * (float)per_million / CUTOFF_SCALE)
            break;
        count_add(&covered, function->sum);
        *density = function->density;
    }
    return NULL;
}
