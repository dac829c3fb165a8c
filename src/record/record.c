#include "record/record.h"

#include <stdio.h>

#include "kernel/target.h"
#include "record/process_snapshot.h"

/* Short, so that a process's files are opened while it is still there. */
enum { ROUND_MS = 10 };

static struct error *sample_until_done(struct target *target, struct sampler *sampler,
                                       struct recording *recording)
{
    if (target->is_attached)
        TRY(process_snapshot(recording, target->pid, 0));
    while (!target_is_done(target)) {
        target_wait(target, sampler_fd(sampler), ROUND_MS);
        TRY(sampler_drain(sampler));
        TRY(recording_end_round(recording));
    }
    return sampler_stop(sampler);
}

struct error *record_run(const struct record_options *options, struct warnings *warnings,
                         struct record_result *result)
{
    OWNED(recording) recording = NULL;
    TRY(recording_create(options->path, warnings, &recording));
    struct child_options command = {.argv = options->command};
    if (!options->pid)
        command.environment = recording_environment(recording);
    SCOPED(target_close) struct target target = {0};
    TRY(target_open(options->pid, &command, &target));

    OWNED(sampler) sampler = NULL;
    TRY(sampler_open(&options->sampling, target.pid, target.is_attached, recording, warnings,
                     &sampler));
    TRY(target_start(&target));
    TRY(recording_begin(recording));
    TRY(sample_until_done(&target, sampler, recording));
    TRY(recording_finish(recording));

    result->summary = *recording_summary(recording);
    result->exit_status = target.exit_status;
    snprintf(result->event_name, sizeof result->event_name, "%s", sampler_event_name(sampler));
    return NULL;
}
