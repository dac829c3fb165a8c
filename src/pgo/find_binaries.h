/* Finds the binaries that samples fell in, for a conversion that names none. */
#pragma once

#include "pgo/samples/sample_input.h"

/* Appends those that have what the format needs, with their paths in `arena`. The libraries of the
 * system count only if there is nothing else. Fails if there are none. */
MUST_CHECK struct error *find_binaries(const struct profgen_settings *settings,
                                       const struct kept_inputs *kept, struct warnings *warnings,
                                       struct warnings *notes, struct arena *arena,
                                       text_vec *found);
