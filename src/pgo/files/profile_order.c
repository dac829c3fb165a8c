/* The orders in which profile files list functions, call targets and names. */
#include "pgo/files/profile_formats.h"

static int compare_calls(const void *a, const void *b, void *names)
{
    const struct context_node *left = *(struct context_node *const *)a;
    const struct context_node *right = *(struct context_node *const *)b;
    return left->call != right->call ? COMPARE(right->call, left->call)
                                     : name_compare(names, right->name, left->name);
}

struct error *profile_sorted_contexts(const struct sample_profile *profile, context_vec *nodes)
{
    AUTO_VEC context_vec pending = {0};
    for (const struct context_node *node = &profile->root;;) {
        size_t first = pending.count;
        vec_for_each (child, &node->children)
            TRY(vec_push(&pending, child->node));
        if (!pending.count)
            return NULL;
        qsort_r(pending.items + first, pending.count - first, sizeof(struct context_node *),
                compare_calls, profile->names);
        node = pending.items[--pending.count];
        if (node->samples)
            TRY(vec_push(nodes, pending.items[pending.count]));
    }
}

static int compare_totals(const void *a, const void *b, void *nodes)
{
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    struct context_node *const *all = nodes;
    int order = COMPARE(all[right]->samples->total, all[left]->samples->total);
    return order ? order : COMPARE(left, right);
}

struct error *profile_order_by_total(const context_vec *sorted, u32_vec *order)
{
    for (u32 i = 0; i < sorted->count; i++)
        TRY(vec_push(order, i));
    vec_sort_with(order, compare_totals, sorted->items);
    return NULL;
}

static int compare_targets(const void *a, const void *b, void *names)
{
    const struct call_target *left = a, *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : name_compare(names, left->name, right->name);
}

struct error *samples_targets_at(const struct name_table *names,
                                 const struct function_samples *samples, place where,
                                 call_target_vec *targets)
{
    targets->count = 0;
    size_t end = count_up_to(samples->targets.items, samples->targets.count, where, where);
    for (; end && samples->targets.items[end - 1].where == where; end--)
        TRY(vec_push(targets, samples->targets.items[end - 1]));
    vec_sort_with(targets, compare_targets, (void *)names);
    return NULL;
}

static void mark_samples(u32 *is_used, const struct function_samples *samples)
{
    is_used[samples->name] = true;
    vec_for_each (target, &samples->targets)
        is_used[target->name] = true;
    vec_for_each (inlinee, &samples->inlinees)
        mark_samples(is_used, inlinee->samples);
}

static void mark_below(u32 *is_used, const struct context_node *node)
{
    vec_for_each (child, &node->children) {
        is_used[child->node->name] = true;
        if (child->node->samples)
            mark_samples(is_used, child->node->samples);
        mark_below(is_used, child->node);
    }
}

struct error *name_list_build(struct name_list *list, const struct sample_profile *profile)
{
    TRY(vec_extend_to(&list->index_by_name, profile->names->texts.strings.count));
    mark_below(list->index_by_name.items, &profile->root);
    for (u32 name = 0; name < list->index_by_name.count; name++)
        if (list->index_by_name.items[name])
            TRY(vec_push(&list->sorted, name));
    vec_sort_with(&list->sorted, name_compare_ids, profile->names);
    for (u32 i = 0; i < list->sorted.count; i++)
        list->index_by_name.items[list->sorted.items[i]] = i;
    return NULL;
}

void name_list_free(struct name_list *list)
{
    vec_free(&list->sorted);
    vec_free(&list->index_by_name);
}
