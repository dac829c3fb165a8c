/* Turns what collectors have added up into counters: checks each distinct range once, and gives
 * call stacks the form that contexts have. */
#pragma once

#include "pgo/binary/reach.h"
#include "pgo/counters/counters.h"
#include "pgo/samples/sample_reader.h"

/* Takes what `reader` has for the binary at `index`, and adds to the range counts in `counts`. */
MUST_CHECK struct error *counters_from_samples(struct counters *counters,
                                               struct sample_reader *reader, size_t index,
                                               struct sample_counts *counts);
/* Then adds each of its samples to `reach`, for which the binary must be ready. */
MUST_CHECK struct error *counters_reach_of_samples(struct profile_reach *reach,
                                                   struct sample_reader *reader, size_t index);
