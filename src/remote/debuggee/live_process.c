#include "remote/debuggee/live_process.h"

#include "remote/debuggee/launch.h"

struct error *live_open(const struct live_options *options, struct warnings *warnings,
                        struct live **opened)
{
    AUTO_FREE struct live *live = calloc(1, sizeof *live);
    TRY_ALLOC(live);
    live->yields_stdio = options->yields_stdio;
    live->randomizes_addresses = options->launch.randomizes_addresses;
    live->signals = options->launch.signals;
    struct tracing_options tracing = {.sink = recorder_sink(&live->recorder),
                                      .announces_all_threads = true,
                                      .warnings = warnings};
    TRY(tracing_create(&tracing, &live->tracing));
    recorder_init(&live->recorder, live->tracing, options->backend, warnings);
    live->calls.recorder = &live->recorder;
    *opened = TAKE(live);
    return NULL;
}

void live_close(struct live *live)
{
    while (live->processes.count) {
        const struct debugged_process *last = vec_last(&live->processes);
        warnings_add_error(live->recorder.warnings,
                           live_release(live, last->pid, last->was_started));
    }
    tracing_close(live->tracing);
    recorder_free(&live->recorder);
    debugger_calls_free(&live->calls);
    vec_free(&live->processes);
    free(live);
}

static struct error *start_command(struct live *live, const struct launch *launch, pid_t *pid)
{
    struct launch own = *launch;
    own.randomizes_addresses |= live->randomizes_addresses;
    own.signals = live->signals;
    SCOPED(child_close) struct child child = {0};
    TRY(launch_start(&own, live->yields_stdio, &child));
    *pid = child.pid;
    return tracing_launch(live->tracing, &child);
}

struct error *live_start(struct live *live, const struct launch *launch)
{
    pid_t pid = launch->pid;
    TRY(vec_reserve(&live->processes, 1));
    tracing_report_calls(live->tracing, &(struct call_set){0});
    tracing_report_forks(live->tracing, false);
    TRY(launch->command ? start_command(live, launch, &pid) : tracing_attach(live->tracing, pid));
    const struct traced_thread *named = tracing_find_thread(live->tracing, pid);
    pid = named ? named->tracee->pid : pid;
    if (!live_any_thread(live, pid))
        return error_new("the program ended before it could be debugged");
    return vec_push(&live->processes, (struct debugged_process){pid, pid, launch->command != NULL});
}

struct debugged_process *live_find(const struct live *live, pid_t id)
{
    const struct traced_thread *thread = tracing_find_thread(live->tracing, id);
    vec_for_each (process, &live->processes)
        if (process->pid == (thread ? thread->tracee->pid : id))
            return process;
    return NULL;
}

struct traced_thread *live_any_thread(const struct live *live, pid_t pid)
{
    for (size_t i = 0; i < tracing_thread_count(live->tracing); i++)
        if (tracing_thread_at(live->tracing, i)->tracee->pid == pid)
            return tracing_thread_at(live->tracing, i);
    return NULL;
}

/* A child of `parent` whose fork the debugger has not heard of yet; or 0. */
static pid_t find_unreported_child(const struct live *live, pid_t parent)
{
    for (size_t i = 0; i < tracing_thread_count(live->tracing); i++) {
        const struct traced_thread *thread = tracing_thread_at(live->tracing, i);
        if (thread->forked_by == parent && !live_find(live, thread->tracee->pid))
            return thread->tracee->pid;
    }
    return 0;
}

static struct error *free_unreported_children(struct live *live, pid_t parent)
{
    struct error *error = NULL;
    for (pid_t child; (child = find_unreported_child(live, parent));) {
        error = error_first(error, tracing_detach_process(live->tracing, child));
        recorder_forget_process(&live->recorder, child);
    }
    return error;
}

struct error *live_forget(struct live *live, pid_t pid)
{
    struct debugged_process *process = live_find(live, pid);
    if (process)
        *process = live->processes.items[--live->processes.count];
    recorder_forget_process(&live->recorder, pid);
    return free_unreported_children(live, pid);
}

struct error *live_release(struct live *live, pid_t pid, bool kills)
{
    recorder_close_histories(&live->recorder);
    struct error *error = free_unreported_children(live, pid);
    if (kills)
        error = error_first(error, tracing_kill(live->tracing, pid));
    else if (live->processes.count > 1)
        error = error_first(error, tracing_detach_process(live->tracing, pid));
    else
        error = error_first(error, tracing_detach(live->tracing));
    return error_first(error, live_forget(live, pid));
}
