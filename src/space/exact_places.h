/* The counts of an exact recording, and the places and instructions that they are about. */
#pragma once

#include "formats/exact_counts.h"
#include "formats/kept_code.h"
#include "space/machine.h"

/* Set `machine` and zero the rest. */
struct exact_places {
    struct machine *machine;
    struct exact_counts counts;
    struct kept_code code;
};

MUST_CHECK struct error *exact_places_load(struct exact_places *places);
void exact_places_free(struct exact_places *places);

MUST_CHECK struct error *exact_places_locate(const struct exact_places *places, exact_point point,
                                             u32 *place);
/* Adds the range's count to each of its instructions in `sums`, by (point, 0). Where the code is
 * gone, all go to its first one, which is at least in the same function. */
MUST_CHECK struct error *exact_places_spread(const struct exact_places *places,
                                             const struct exact_range *range, struct map *sums);
