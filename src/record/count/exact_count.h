/* Counts user-mode instructions, branches and calls exactly, by running in the code cache. */
#pragma once

#include "record/count/stat.h"

/* The events are "instructions", "branches" and "calls"; none means all three. */
MUST_CHECK struct error *exact_count_run(const struct stat_options *options,
                                         struct warnings *warnings, struct stat_result *result);
