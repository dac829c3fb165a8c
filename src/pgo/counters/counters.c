#include "pgo/counters/counters.h"

enum { SHORT_RUN = 24 };

static inline bool comes_before(const struct counter *a, const struct counter *b)
{
    if (a->is_branch != b->is_branch)
        return b->is_branch;
    return ((u64)a->from << 32 | a->to) < ((u64)b->from << 32 | b->to);
}

static void insertion_sort(struct counter *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct counter item = items[i];
        size_t at = i;
        for (; at && comes_before(&item, &items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Several times as fast as qsort(), which would take most of a conversion's time. */
static void merge_sort(struct counter *items, size_t count, struct counter *spare)
{
    if (count <= SHORT_RUN) {
        insertion_sort(items, count);
        return;
    }
    size_t half = count / 2;
    merge_sort(items, half, spare);
    merge_sort(items + half, count - half, spare);
    memcpy(spare, items, half * sizeof *items);
    const struct counter *left = spare, *right = items + half, *end = items + count;
    while (left < spare + half)
        *items++ = right < end && comes_before(right, left) ? *right++ : *left++;
}

static void add_up_equal(counter_vec *counters)
{
    struct counter *kept = counters->items;
    vec_for_each (counter, counters) {
        if (kept > counters->items && kept[-1].context == counter->context &&
            !comes_before(&kept[-1], counter))
            kept[-1].count = add_saturating(kept[-1].count, counter->count);
        else
            *kept++ = *counter;
    }
    counters->count = (size_t)(kept - counters->items);
}

struct error *counters_sort(counter_vec *counters, size_t context_count)
{
    if (!counters->count)
        return NULL;
    AUTO_FREE size_t *ends = NULL;
    TRY_ALLOC(ends = calloc(context_count + 1, sizeof *ends));
    vec_for_each (counter, counters)
        ends[counter->context + 1]++;
    for (size_t i = 1; i < context_count; i++)
        ends[i] += ends[i - 1];
    struct counter *sorted;
    TRY_ALLOC(sorted = malloc(counters->count * sizeof *sorted));
    vec_for_each (counter, counters)
        sorted[ends[counter->context]++] = *counter;
    for (size_t i = 0, start = 0; i < context_count; start = ends[i++])
        merge_sort(sorted + start, ends[i] - start, counters->items);
    free(counters->items);
    *counters = (counter_vec){sorted, counters->count, counters->count};
    add_up_equal(counters);
    return NULL;
}

void counters_free(struct counters *counters)
{
    path_trie_free(&counters->contexts);
    vec_free(&counters->all);
    vec_free(&counters->followed);
}

bool counters_next_group(const counter_vec *counters, struct counter_group *group)
{
    if (!counters->count)
        return false;
    const struct counter *next = group->end ? group->end : counters->items;
    const struct counter *end = counters->items + counters->count;
    if (next == end)
        return false;
    *group = (struct counter_group){next->context, .ranges = next};
    while (next < end && next->context == group->context && !next->is_branch)
        next++;
    group->branches = next;
    while (next < end && next->context == group->context)
        next++;
    group->end = next;
    return true;
}

void counters_show_progress(const counter_vec *counters, const struct counter_group *group,
                            const char *activity, struct warnings *warnings)
{
    enum { GROUPS_PER_REPORT = 64 };
    if (group->context % GROUPS_PER_REPORT == 0)
        warnings_progress(warnings, activity, (u64)(group->ranges - counters->items),
                          counters->count);
}

struct error *coverage_add(struct coverage *coverage, struct stretch range)
{
    return vec_push(&coverage->ranges, range);
}

struct error *coverage_add_group(struct coverage *coverage, const struct counter_group *group)
{
    for (const struct counter *range = group->ranges; range < group->branches; range++)
        TRY(coverage_add(coverage, (struct stretch){range->from, range->to + 1, range->count}));
    return NULL;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct stretch *)a)->start, ((const struct stretch *)b)->start);
}

static void sort_by_start(struct coverage *coverage)
{
    for (size_t i = 1; i < coverage->ranges.count; i++) {
        if (coverage->ranges.items[i].start < coverage->ranges.items[i - 1].start) {
            vec_sort(&coverage->ranges, compare_starts);
            return;
        }
    }
}

/* `open` holds the ranges that cover the position: one for each end, the nearest end last. */
static struct error *open_range(struct coverage *coverage, struct stretch range)
{
    size_t at = coverage->open.count;
    while (at && coverage->open.items[at - 1].end < range.end)
        at--;
    if (at && coverage->open.items[at - 1].end == range.end) {
        u64 *count = &coverage->open.items[at - 1].count;
        *count = add_saturating(*count, range.count);
        return NULL;
    }
    TRY(vec_reserve(&coverage->open, 1));
    memmove(&coverage->open.items[at + 1], &coverage->open.items[at],
            (coverage->open.count++ - at) * sizeof range);
    coverage->open.items[at] = range;
    return NULL;
}

static struct error *cover_up_to(struct coverage *coverage, code_offset position, code_offset limit)
{
    while (coverage->open.count && position < limit) {
        struct stretch stretch = {position, MIN(vec_last(&coverage->open)->end, limit), 0};
        vec_for_each (range, &coverage->open)
            stretch.count = add_saturating(stretch.count, range->count);
        TRY(vec_push(&coverage->stretches, stretch));
        position = stretch.end;
        coverage->open.count -= vec_last(&coverage->open)->end == position;
    }
    return NULL;
}

struct error *coverage_finish(struct coverage *coverage)
{
    sort_by_start(coverage);
    coverage->stretches.count = 0;
    vec_for_each (range, &coverage->ranges) {
        TRY(open_range(coverage, *range));
        TRY(cover_up_to(coverage, range->start,
                        range == vec_last(&coverage->ranges) ? UINT32_MAX : range[1].start));
    }
    coverage->ranges.count = 0;
    return NULL;
}

void coverage_free(struct coverage *coverage)
{
    vec_free(&coverage->ranges);
    vec_free(&coverage->open);
    vec_free(&coverage->stretches);
}
