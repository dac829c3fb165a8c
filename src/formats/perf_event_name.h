/* perf's names for the kernel's generic events, in both directions. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "formats/perf_format.h"

/* Sets the type, configuration and modifiers for a name such as "cycles", "L1-dcache-load-misses",
 * "r00c4" or "instructions:upp". `has_privilege` says whether it chose between user and kernel. */
MUST_CHECK struct error *perf_event_from_name(const char *name, struct perf_event_attr *attr,
                                              bool *has_privilege);
/* NULL when memory runs out. */
const char *perf_event_name_of(const struct perf_event_attr *attr, struct arena *arena);
