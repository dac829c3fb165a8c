/* Orders the functions of a context profile so that callers come before their callees. */
#pragma once

#include "pgo/model/sample_profile.h"

/* `contexts` is all of them. Calls that weigh no more than a `cold_count` above 0 do not count.
 * With `sorts_cycles`, the heavier calls decide the order within a recursion. Appends names. */
MUST_CHECK struct error *call_order(const struct sample_profile *profile,
                                    const context_vec *contexts, u64 cold_count, bool sorts_cycles,
                                    u32_vec *order);
