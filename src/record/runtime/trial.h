/* Runs a runtime with nothing to do, to learn whether its version takes some settings. */
#pragma once

#include "base/output.h"
#include "code/runtime.h"

/* `environment` is NAME=VALUE to add, ending with NULL. `said` gets all that it printed. */
MUST_CHECK struct error *trial_run(const struct runtime *runtime, const char *program,
                                   const char *const *environment, struct output *said,
                                   bool *is_accepted);
