/* Makes a profile of a command or a running process. */
#pragma once

#include "record/sampler.h"

struct record_options {
    const char *path;
    pid_t pid;            /* or 0 */
    char *const *command; /* may be empty when there is a pid */
    struct sampler_options sampling;
};

struct record_result {
    struct recording_summary summary;
    char event_name[80];
    int exit_status;
};

MUST_CHECK struct error *record_run(const struct record_options *options, struct warnings *warnings,
                                    struct record_result *result);
