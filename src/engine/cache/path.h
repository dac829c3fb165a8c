/* The way that a thread went in the cache: whole edges, and then a part of a fragment. */
#pragma once

#include "engine/cache/x86/translation.h"

struct path {
    const struct edge *edges; /* all of the cache's; valid until it next translates */
    const u32 *numbers;       /* oldest first; none for a thread that counts */
    size_t count;
    u64 after; /* where the last edge led, and the part starts */
    struct path_part {
        u32 size, instructions, not_taken, version;
    } part;
};

/* Where the edge with that index led. */
static inline u64 path_target(const struct path *path, size_t index)
{
    return index + 1 < path->count ? path->edges[path->numbers[index + 1]].start : path->after;
}
