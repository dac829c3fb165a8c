/* What `llvm-bolt -data` reads: counts by symbol and offset, so it needs no DWARF. */
#pragma once

#include "base/output.h"
#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"

/* The counters are sorted. Without any branch among them it writes BOLT's no_lbr form. */
MUST_CHECK struct error *bolt_profile_write(const struct counters *counters,
                                            const struct profiled_binary *binary,
                                            struct output *output);
