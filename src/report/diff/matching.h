/* Which functions of two profiles are the same, whatever their addresses and tiers, and even if
 * the program, its folder or the lines of a script have moved. */
#pragma once

#include "report/diff/comparison_rows.h"

/* Makes the comparison's rows, and labels each side's functions with theirs. */
MUST_CHECK struct error *matching_make_rows(struct comparison *comparison,
                                            struct call_labels labels[SIDE_COUNT]);
