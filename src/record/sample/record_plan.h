/* Chooses the means of sampling, from what was asked and what the kernel allows. */
#pragma once

#include "record/sample/record_options.h"

struct record_plan {
    bool uses_perf_events; /* or else a timer */
    bool uses_ptrace;      /* perf events then give only the ticks */
    /* Why perf events are not used, as an errno value. */
    int refusal;
    struct sampler_options kernel; /* may point into the options */
    struct ptrace_sampler_options ptrace;
};

MUST_CHECK struct error *record_plan_make(const struct record_options *options,
                                          struct warnings *warnings, struct record_plan *plan);
/* Fails if the plan cannot work on a process. Otherwise warns if it is the lesser choice. */
MUST_CHECK struct error *record_plan_check(const struct record_plan *plan, pid_t pid,
                                           struct warnings *warnings);
