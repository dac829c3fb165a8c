/* Exact counts as samples, whose periods are the counts: one for each instruction in each context,
 * and one for each way in which a function was called. */
#pragma once

#include "space/exact_places.h"
#include "space/stack.h"

struct exact_visitor {
    /* Its stack is in the walker. A call's is the callee's start, its call site, and so on. */
    struct error *(*sample)(void *context, const struct perf_sample *sample, u64 moment);
    void *context;
};

MUST_CHECK struct error *exact_samples_visit(const struct exact_places *places,
                                             struct stack_walker *walker, bool wants_stacks,
                                             const struct exact_visitor *visitor);
/* Each taken branch but returns, as an instruction's sample with its target as the first frame and
 * its source as the second. */
MUST_CHECK struct error *exact_samples_visit_branches(const struct exact_places *places,
                                                      struct stack_walker *walker,
                                                      const struct exact_visitor *visitor);
