/* How much a burst counts, so that counts follow executions although ticks follow time.
 * docs/branch-sampling.md explains the method. */
#pragma once

#include "engine/burst/burst.h"

/* The bursts so far whose time could be used. All zeros is none. */
struct burst_scale {
    double speeds; /* the sum of their instructions for each nanosecond */
    u64 timed;
};

/* In proportion to the rate at which the thread takes branches; about 1 for ordinary code. */
double burst_weight(struct burst_scale *scale, const struct burst *burst);
