/* Before release 16, gcc repeats an inlining that the profile shows only if it knows the callee by
 * the name that is there. Otherwise it looks for the callee's own profile, and takes a function
 * without one for cold. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/model/sample_profile.h"

/* Adds each such inlinee to a top-level profile under the name that gcc will look for. */
MUST_CHECK struct error *gcc_copies_add(struct sample_profile *profile,
                                        const struct profiled_binary *binary);
