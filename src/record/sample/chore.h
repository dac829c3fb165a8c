/* Spaces out repeated work, so that it takes a small share of perfloom's time.
 * All zeros is due at once. */
#pragma once

#include "base/common.h"

struct chore_pace {
    u32 rest_per_cost;
    u32 shortest_rest_ms, longest_rest_ms;
};

struct chore {
    u64 due; /* by clock_now() */
    u64 begun_at, cpu_ns_before, last_cost;
};

void chore_begin(struct chore *chore);
/* Sets when it is due again, counted from its beginning. */
void chore_end(struct chore *chore, struct chore_pace pace);
