/* How much of a burst to keep, so that counts follow executions although ticks follow time.
 * docs/branch-sampling.md explains the method. */
#pragma once

#include "engine/burst/burst.h"

/* The share of its branches that a burst contributes for one tick. It is in proportion to the rate
 * at which the thread takes branches natively, and seldom above 1. */
double burst_weight(const struct burst *burst);
