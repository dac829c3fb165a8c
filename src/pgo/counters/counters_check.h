/* Counters do not name their build, so they are held against its instructions. */
#pragma once

#include "pgo/binary/reach.h"
#include "pgo/counters/counters.h"

/* Warns if many of the branches, from the counter at `first` on, cannot be the binary's. `source`
 * is for the message. */
void counters_check_branches(const struct counters *counters, size_t first,
                             const struct profiled_binary *binary, const char *source);

/* For counters that did not come with samples: adds each range to `reach`. */
MUST_CHECK struct error *counters_reach(struct profile_reach *reach,
                                        const struct counters *counters,
                                        struct profiled_binary *binary);
