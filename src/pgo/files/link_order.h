/* An order of the functions that ran, for a linker: each beside its most frequent caller, and the
 * most used code first, so that it takes few pages and cache lines. */
#pragma once

#include "base/output.h"
#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"

MUST_CHECK struct error *link_order_write(const struct counters *counters,
                                          const struct profiled_binary *binary, enum linker linker,
                                          struct output *output);
/* How a compiler driver passes the file on; its path follows directly. */
const char *link_order_flag(enum linker linker);
