#include "formats/exact_counts.h"

enum { EXACT_COUNTS_VERSION = 1 };

static int compare_ranges(const void *a, const void *b)
{
    const struct exact_range *left = a, *right = b;
    if (left->context != right->context)
        return COMPARE(left->context, right->context);
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->size, right->size);
}

static int compare_branches(const void *a, const void *b)
{
    const struct exact_branch *left = a, *right = b;
    if (left->context != right->context)
        return COMPARE(left->context, right->context);
    return left->from != right->from ? COMPARE(left->from, right->from)
                                     : COMPARE(left->to, right->to);
}

static void write_point(struct output *output, exact_point point)
{
    output_uleb(output, point >> 32);
    output_uleb(output, (u32)point);
}

void exact_counts_write(struct exact_counts *counts, struct output *output)
{
    vec_sort(&counts->ranges, compare_ranges);
    vec_sort(&counts->branches, compare_branches);
    output_u32(output, EXACT_COUNTS_VERSION);
    output_u32(output, counts->flags);
    output_uleb(output, counts->regions.count);
    vec_for_each (region, &counts->regions) {
        output_u32(output, region->pid);
        output_u64(output, region->moment);
        output_u64(output, region->base);
    }
    output_uleb(output, counts->contexts.count);
    vec_for_each (context, &counts->contexts) {
        output_uleb(output, context->parent);
        write_point(output, context->call);
    }
    output_uleb(output, counts->ranges.count);
    vec_for_each (range, &counts->ranges) {
        output_uleb(output,
                    range->context - (range > counts->ranges.items ? range[-1].context : 0));
        write_point(output, range->start);
        output_write(output, (u8[]){range->size, range->instructions, range->falls_through}, 3);
        output_uleb(output, range->count);
    }
    output_uleb(output, counts->branches.count);
    vec_for_each (branch, &counts->branches) {
        output_uleb(output,
                    branch->context - (branch > counts->branches.items ? branch[-1].context : 0));
        write_point(output, branch->from);
        write_point(output, branch->to);
        output_write(output, &branch->kind, 1);
        output_uleb(output, branch->count);
    }
}

static u32 read_up_to(struct cursor *cursor, u64 most)
{
    u64 number = cursor_uleb(cursor);
    if (number <= MIN(most, (u64)UINT32_MAX))
        return (u32)number;
    cursor_fail(cursor);
    return 0;
}

static exact_point read_target(struct cursor *cursor, const struct exact_counts *counts)
{
    u64 region = read_up_to(cursor, counts->regions.count);
    /* No instruction of a range may reach into the next region's numbers. */
    u32 offset = read_up_to(cursor, region ? UINT32_MAX - UINT8_MAX : 0);
    return region << 32 | offset;
}

static exact_point read_point(struct cursor *cursor, const struct exact_counts *counts)
{
    exact_point point = read_target(cursor, counts);
    if (!point)
        cursor_fail(cursor);
    return point;
}

static struct error *read_places(struct exact_counts *counts, struct cursor *cursor)
{
    for (u32 left = read_up_to(cursor, UINT32_MAX); left && !cursor->failed; left--) {
        struct exact_region region = {.pid = cursor_u32(cursor)};
        region.moment = cursor_u64(cursor);
        region.base = cursor_u64(cursor);
        TRY(vec_push(&counts->regions, region));
    }
    for (u32 left = read_up_to(cursor, UINT32_MAX - 1); left && !cursor->failed; left--) {
        struct exact_context context = {.parent = read_up_to(cursor, counts->contexts.count)};
        context.call = read_point(cursor, counts);
        TRY(vec_push(&counts->contexts, context));
    }
    return NULL;
}

static struct error *read_ranges(struct exact_counts *counts, struct cursor *cursor)
{
    struct exact_range range = {0};
    for (u32 left = read_up_to(cursor, UINT32_MAX); left && !cursor->failed; left--) {
        range.context += read_up_to(cursor, counts->contexts.count - range.context);
        range.start = read_point(cursor, counts);
        range.size = cursor_u8(cursor);
        range.instructions = cursor_u8(cursor);
        range.falls_through = cursor_u8(cursor);
        range.count = cursor_uleb(cursor);
        if (!range.instructions || range.instructions > range.size || !range.count)
            cursor_fail(cursor);
        TRY(vec_push(&counts->ranges, range));
    }
    return NULL;
}

static struct error *read_branches(struct exact_counts *counts, struct cursor *cursor)
{
    struct exact_branch branch = {0};
    for (u32 left = read_up_to(cursor, UINT32_MAX); left && !cursor->failed; left--) {
        branch.context += read_up_to(cursor, counts->contexts.count - branch.context);
        branch.from = read_point(cursor, counts);
        branch.to = read_target(cursor, counts);
        branch.kind = cursor_u8(cursor);
        branch.count = cursor_uleb(cursor);
        if (branch.kind >= EXACT_BRANCH_KINDS || !branch.count)
            cursor_fail(cursor);
        TRY(vec_push(&counts->branches, branch));
    }
    return NULL;
}

struct error *exact_counts_parse(struct exact_counts *counts, struct bytes stored)
{
    struct cursor cursor = cursor_over(stored, 0);
    u32 version = cursor_u32(&cursor);
    if (!cursor.failed && version != EXACT_COUNTS_VERSION)
        return error_remedy(error_new("its exact counts are of version %u", version),
                            "read it with the perfloom that recorded it, or a newer one");
    counts->flags = cursor_u32(&cursor);
    TRY(read_places(counts, &cursor));
    TRY(read_ranges(counts, &cursor));
    TRY(read_branches(counts, &cursor));
    return error_remedy(cursor_check(&cursor, "the table of exact counts"), "record again");
}

void exact_counts_free(struct exact_counts *counts)
{
    vec_free(&counts->regions);
    vec_free(&counts->contexts);
    vec_free(&counts->ranges);
    vec_free(&counts->branches);
}

/* By their kind, since a file that was never finished has no names for its events. */
bool perf_file_is_exact(const struct perf_file *file)
{
    size_t found = 0;
    vec_for_each (event, &file->events)
        found += (*event)->attr.type == PERF_TYPE_SOFTWARE &&
                 (*event)->attr.config == PERF_COUNT_SW_DUMMY &&
                 (*event)->attr.config1 == PERF_ATTACHMENTS_MAGIC;
    return found == EXACT_EVENT_COUNT && file->events.count == found;
}

struct error *exact_counts_load(struct exact_counts *counts, const struct perf_file *file)
{
    vec_for_each (attachment, &file->attachments) {
        if (attachment->kind != PERF_ATTACHMENT_EXACT_COUNTS)
            continue;
        TRY(error_context(exact_counts_parse(counts, attachment->content), "%s", file->name));
        if (counts->flags & EXACT_IS_PARTIAL)
            warnings_add(file->warnings,
                         "%s: the counts are not exact, since a part of the run was not counted",
                         file->name);
        return NULL;
    }
    return error_remedy(
        error_new("%s has lost its exact counts, which are written last", file->name),
        "record again, let perfloom finish, and copy the whole file");
}
