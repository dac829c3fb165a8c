/* Fills the counters of a conversion, prepares its binaries, and says how much of the input can
 * reach the output. */
#pragma once

#include "pgo/conversion.h"
#include "pgo/samples/sample_input.h"

MUST_CHECK struct error *inputs_read_samples(struct conversion *conversion,
                                             const struct kept_inputs *kept);
MUST_CHECK struct error *inputs_read_counters(struct conversion *conversion);
