/* A profile's counts by function and place, wherever the function was inlined or called. Builds
 * that inline differently can be compared in this form. Functions go by their GUIDs. */
#pragma once

#include "pgo/model/sample_profile.h"

struct weighed_function {
    u32 name;
    u64 weight, checksum;
};

/* All zeros is empty. */
struct line_weights {
    struct map places;    /* (function, place): its weight */
    struct map functions; /* (function, 0): the index of its details */
    VEC(struct weighed_function) details;
    struct map calls; /* (call_pair(), line offset): the caller; inlined ones too */
    double total;
};

static inline u64 call_pair(u64 caller, u64 callee)
{
    return hash_pair(caller, callee);
}

/* `has_lines` leaves out the code that has no line, since no compiler looks its counts up. */
MUST_CHECK struct error *line_weights_build(struct line_weights *weights,
                                            const struct sample_profile *profile, bool has_lines);
void line_weights_free(struct line_weights *weights);

/* NULL if the profile lacks it. */
const struct weighed_function *line_weights_function(const struct line_weights *weights, u64 guid);
/* The sum, over all places, of the smaller of their two shares: from 0 to 1. */
double line_weights_overlap(const struct line_weights *a, const struct line_weights *b);
