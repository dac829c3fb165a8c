/* What a user asks of a recording. */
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
