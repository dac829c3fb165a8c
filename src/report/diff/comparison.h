/* Two profiles of one event side by side: which functions are the same, how each one changed, and
 * whether that is more than chance. docs/views.md explains the method. */
#pragma once

#include "report/diff/comparison_rows.h"

/* `comparison` starts as all zeros, and must be freed even after a failure. Both events must have
 * samples. */
MUST_CHECK struct error *comparison_make(struct comparison *comparison,
                                         const struct profile profiles[SIDE_COUNT],
                                         const u32 events[SIDE_COUNT],
                                         const struct comparison_options *options);
void comparison_free(struct comparison *comparison);

const char *verdict_name(enum verdict verdict);
