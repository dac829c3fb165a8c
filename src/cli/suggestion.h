/* Finds the known word that is nearest to a mistyped one. */
#pragma once

#include "base/common.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while none is near */
    size_t distance;
};

/* Borrows `known`. */
void suggestion_consider(struct suggestion *suggestion, const char *known);
