/* One event of a profile as folded stacks, the input of flame graph tools:
 * "command;outer;inner SAMPLES". */
#pragma once

#include "base/output.h"
#include "report/profile/profile.h"

MUST_CHECK struct error *folded_write(const struct profile *profile, u32 event,
                                      struct output *output);
