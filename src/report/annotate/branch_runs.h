/* Between two neighbouring branch records, code ran straight. Counting those runs tells how often
 * each branch was reached, and how often it was taken. */
#pragma once

#include "report/annotate/bodies.h"

/* Fills the bodies' `runs`. Reads again those recordings that have branch records. */
MUST_CHECK struct error *branch_runs_count(struct bodies *bodies);
