#include "record/exact/count_sums.h"

enum { SIZE_SHIFT = 16, INSTRUCTIONS_SHIFT = 8 };

static struct error *find_entry(struct map *map, u64 key1, u64 key2, u32 *number)
{
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(map, key1, key2));
    *number = (u32)(entry - map->entries.items) + 1;
    return NULL;
}

static enum exact_branch_kind stored_kind(u8 kind)
{
    if (kind == BRANCH_CALL || kind == BRANCH_INDIRECT_CALL)
        return EXACT_CALL;
    return kind == BRANCH_CONDITIONAL ? EXACT_CONDITIONAL : EXACT_JUMP;
}

struct error *count_sums_find(struct count_sums *sums, const struct process_image *image,
                              u32 context, const struct edge *edge, bool has_range, u64 target,
                              struct edge_sums *found)
{
    *found = (struct edge_sums){0};
    if (!edge->instructions)
        return NULL;
    exact_point start = process_image_point(image, edge->start, edge->end, edge->version);
    if (!start) {
        sums->unplaced += edge->instructions;
        return NULL;
    }
    u64 shape = (u64)edge->end << SIZE_SHIFT | (u64)edge->instructions << INSTRUCTIONS_SHIFT |
                (edge->kind > BRANCH_RETURN);
    if (has_range)
        TRY(find_entry(&sums->ranges, start, (u64)context << 32 | shape, &found->range));
    if (!target || edge->kind >= BRANCH_RETURN)
        return NULL;
    u32 link;
    TRY(find_entry(&sums->links, start + edge->end - edge->length,
                   process_image_point(image, target, 1, edge->version), &link));
    sums->links.entries.items[link - 1].value = stored_kind(edge->kind);
    return find_entry(&sums->branches, link, context, &found->branch);
}

struct error *count_sums_finish(struct count_sums *sums, struct exact_counts *counts)
{
    vec_for_each (entry, &sums->ranges.entries)
        if (entry->value)
            TRY(vec_push(&counts->ranges,
                         (struct exact_range){(u32)(entry->key2 >> 32),
                                              (u8)(entry->key2 >> SIZE_SHIFT),
                                              (u8)(entry->key2 >> INSTRUCTIONS_SHIFT),
                                              entry->key2 & 1, entry->key1, entry->value}));
    vec_for_each (entry, &sums->branches.entries) {
        const struct map_entry *link = &sums->links.entries.items[entry->key1 - 1];
        if (entry->value)
            TRY(vec_push(&counts->branches,
                         (struct exact_branch){(u32)entry->key2, (u8)link->value, link->key1,
                                               link->key2, entry->value}));
    }
    count_sums_free(sums);
    return NULL;
}

void count_sums_free(struct count_sums *sums)
{
    map_free(&sums->ranges);
    map_free(&sums->links);
    map_free(&sums->branches);
}
