#include "record/burst_weight.h"

#include <math.h>

double burst_weight(const struct burst *burst)
{
    double instructions = 1;
    for (size_t i = 0; i < burst->count; i++)
        instructions += burst->branches[i].instructions;
    return 6 * (double)burst->count / sqrt(instructions * (double)(burst->cache_ns + 1));
}
