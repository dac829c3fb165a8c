/* Makes a profile of a command or of running processes, by the best means that the machine allows.
 */
#pragma once

#include "record/sample/record_options.h"

struct record_result {
    struct recording_summary summary;
    char event_name[80];
    int exit_status;
    enum branch_backend backend; /* the one that was used, if branches were wanted */
    bool used_ptrace;
    struct ptrace_summary ptrace;
    /* With ptrace: the CPU time that ticks stood for, and what a command really used, or 0. */
    u64 sampled_ns, used_ns;
    struct wait_totals waits;
    bool ended_in_delay, lent_jvm_agent;
};

MUST_CHECK struct error *record_run(const struct record_options *options, struct warnings *warnings,
                                    struct record_result *result);
