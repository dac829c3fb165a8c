/* Counters as text: LLVM's unsymbolized profile. docs/profgen.md has the format. */
#pragma once

#include "base/output.h"
#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"

/* Adds the file's counters, unsorted, and with their contexts only for LLVM's formats. `name` is
 * for messages. */
MUST_CHECK struct error *counters_parse(struct counters *counters,
                                        const struct profiled_binary *binary, const char *name,
                                        struct bytes text);
MUST_CHECK struct error *counters_write(const struct counters *counters,
                                        const struct profiled_binary *binary,
                                        struct output *output);
