/* Adds up what all threads have run, in tables that become the stored counts. */
#pragma once

#include "engine/control/policy.h"
#include "record/exact/code_regions.h"

/* All zeros is empty. */
struct count_sums {
    struct map ranges;   /* by start, and context with shape */
    struct map links;    /* the kind of the branch from one point to another */
    struct map branches; /* by link and context */
    u64 unplaced;        /* instructions in code that was never announced */
};

/* Where an edge is added up: indexes of entries plus one, or 0. */
struct edge_sums {
    u32 range, branch;
};

/* With a `target` of 0 it has no branch, and unless `has_range` no range. */
MUST_CHECK struct error *count_sums_find(struct count_sums *sums, const struct process_image *image,
                                         u32 context, const struct edge *edge, bool has_range,
                                         u64 target, struct edge_sums *found);

static inline void count_sums_add(struct count_sums *sums, struct edge_sums found, u64 times)
{
    if (found.range)
        sums->ranges.entries.items[found.range - 1].value += times;
    if (found.branch)
        sums->branches.entries.items[found.branch - 1].value += times;
}

/* Moves the sums into `counts`. */
MUST_CHECK struct error *count_sums_finish(struct count_sums *sums, struct exact_counts *counts);
void count_sums_free(struct count_sums *sums);

static inline exact_point edge_source(const struct process_image *image, const struct edge *edge)
{
    exact_point start = process_image_point(image, edge->start, edge->end, edge->version);
    return start ? start + edge->end - edge->length : 0;
}

/* What ran outside whole edges, in their form. */

static inline struct edge edge_of_part(const struct path *path)
{
    return (struct edge){.start = path->after,
                         .version = path->part.version,
                         .end = (u8)path->part.size,
                         .kind = BRANCH_NONE,
                         .instructions = (u8)path->part.instructions};
}

/* `next` is 0 if nothing followed. */
static inline struct edge edge_of_instruction(const struct placed_instruction *instruction,
                                              u64 next)
{
    u8 length = MAX(instruction->form.length, 1), kind = instruction->form.branch;
    bool is_taken = next && (kind != BRANCH_CONDITIONAL || next != instruction->address + length);
    return (struct edge){.start = instruction->address,
                         .version = instruction->version,
                         .end = length,
                         .kind = is_taken ? kind : BRANCH_NONE,
                         .instructions = 1,
                         .length = length};
}
