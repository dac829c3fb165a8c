/* A window may begin deep in a stack and return to callers that it never saw call. Its outline,
 * from a first pass, lists those callers, so that the second pass knows how deep it starts. */
#pragma once

#include "history/window.h"

/* A stay that is further out than all before it since the stack was last unknown. */
struct outer_stay {
    const struct block *block;
    i64 depth;
    bool starts_stretch;
};

/* All zeros is empty. */
struct outline {
    VEC(struct outer_stay) stays;
    size_t start, end; /* of the present stretch */
    bool has_times;
};

MUST_CHECK struct error *outline_build(struct outline *outline, const struct stay_window *window);
/* Call it for each stay of the second pass. True if the stay begins a stretch. */
bool outline_advance(struct outline *outline, const struct stay *stay);
void outline_free(struct outline *outline);

/* The least depth in the present stretch. */
static inline i64 outline_base(const struct outline *outline)
{
    return outline->stays.items[outline->end - 1].depth;
}
