/* Makes a profile of a command or a running process, by the best means that the machine allows. */
#pragma once

#include "record/sample/ptrace_sampler.h"

enum branch_backend { BRANCHES_AUTO, BRANCHES_HARDWARE, BRANCHES_SOFTWARE };

/* Samples, or bursts, for each second of a thread's CPU time. */
enum { KERNEL_FREQUENCY = 4000, TIMER_FREQUENCY = 500, BURST_FREQUENCY = 59 };
enum { DEFAULT_BURST_LENGTH = 8000 };

struct record_options {
    const char *path;
    pid_t pid;            /* or 0 */
    char *const *command; /* may be empty when there is a pid */
    /* With neither a frequency nor a period, the means of sampling chooses. */
    struct sampler_options sampling;
    bool watches_gdb_jit;
    bool wants_branches;
    enum branch_backend backend;
    u32 burst_length;
};

struct record_result {
    struct recording_summary summary;
    char event_name[80];
    int exit_status;
    enum branch_backend backend; /* the one that was used, if branches were wanted */
    bool used_ptrace;
    struct ptrace_summary ptrace;
    /* With ptrace: the CPU time that ticks stood for, and what a command really used, or 0. */
    u64 sampled_ns, used_ns;
};

MUST_CHECK struct error *record_run(const struct record_options *options, struct warnings *warnings,
                                    struct record_result *result);
