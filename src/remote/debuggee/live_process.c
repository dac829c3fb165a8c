#include "remote/debuggee/live_process.h"

#include <fcntl.h>
#include <sys/personality.h>
#include <unistd.h>

/* How long a signal for the server itself may wait while the program runs. */
enum { TICK_MS = 100 };

static void prepare_command(void *context)
{
    const struct live_options *options = context;
    if (!options->randomizes_addresses)
        personality((unsigned long)personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
    if (options->yields_stdio) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
}

static struct error *launch(struct live *live, const struct live_options *options)
{
    SCOPED(child_close) struct child child = {0};
    TRY(child_start(&(struct child_options){.argv = options->command,
                                            .prepare = prepare_command,
                                            .context = (void *)options},
                    &child));
    live->pid = child.pid;
    return tracing_launch(live->tracing, &child);
}

static struct error *take_control(struct live *live, const struct live_options *options,
                                  struct warnings *warnings)
{
    struct tracing_options tracing = {.sink = recorder_sink(&live->recorder),
                                      .announces_all_threads = true,
                                      .warnings = warnings};
    TRY(tracing_create(&tracing, &live->tracing));
    TRY(options->command ? launch(live, options) : tracing_attach(live->tracing, options->pid));
    if (!tracing_thread_count(live->tracing))
        return error_new("the program ended before it could be debugged");
    live->pid = tracing_thread_at(live->tracing, 0)->tracee->pid;
    recorder_init(&live->recorder, live->tracing, live->pid, options->backend, warnings);
    return NULL;
}

struct error *live_open(const struct live_options *options, struct warnings *warnings,
                        struct live **live)
{
    TRY_ALLOC(*live = calloc(1, sizeof **live));
    (*live)->was_attached = !options->command;
    struct error *error = take_control(*live, options, warnings);
    if (error) {
        (*live)->is_over = true;
        live_close(TAKE(*live));
    }
    return error;
}

void live_close(struct live *live)
{
    if (!live->is_over)
        warnings_add_error(live->recorder.warnings,
                           live->was_attached ? live_detach(live) : live_kill(live));
    if (live->tracing)
        tracing_close(live->tracing);
    recorder_free(&live->recorder);
    free(live);
}

struct error *live_detach(struct live *live)
{
    recorder_close_history(&live->recorder);
    live->is_over = true;
    return tracing_detach(live->tracing);
}

struct error *live_kill(struct live *live)
{
    recorder_close_history(&live->recorder);
    if (kill(live->pid, SIGKILL) != 0)
        return error_system(errno, "cannot kill process %d", live->pid);
    live->is_over = true;
    struct tracing_event event = {0};
    while (event.kind != TRACING_OVER && event.kind != TRACING_PROCESS_EXIT) {
        TRY(tracee_unless_vanished(tracing_resume_all(live->tracing)));
        TRY(tracing_wait(live->tracing, TICK_MS, -1, &event));
    }
    return NULL;
}

/* One resume, up to the stop that ends it. */
struct live_run {
    struct live *live;
    const action_vec *actions;
    const point_vec *points;
    struct stop *stop;
    bool has_stopped;
};

static struct error *stop_with(struct live_run *run, struct stop stop)
{
    *run->stop = stop;
    run->has_stopped = true;
    return NULL;
}

static struct error *resume_threads(const struct live_run *run)
{
    struct tracing *tracing = run->live->tracing;
    for (size_t i = 0; i < tracing_thread_count(tracing); i++) {
        struct traced_thread *thread = tracing_thread_at(tracing, i);
        const struct action *action = actions_find(run->actions, thread->tracee->tid);
        if (!action || !thread->is_held)
            continue;
        /* A signal for no thread in particular is for the one that last stopped. */
        bool gets_signal = action->tid != EVERY_THREAD || thread->tracee->tid == run->stop->tid;
        TRY(tracee_unless_vanished(
            tracing_resume(tracing, thread, action->steps, gets_signal ? action->signal : 0)));
    }
    return NULL;
}

static bool is_any_running(const struct tracing *tracing)
{
    for (size_t i = 0; i < tracing_thread_count(tracing); i++)
        if (!tracing_thread_at(tracing, i)->is_held)
            return true;
    return false;
}

static struct error *carry_on(const struct live_run *run, struct traced_thread *thread)
{
    const struct action *action = actions_find(run->actions, thread->tracee->tid);
    return tracing_resume(run->live->tracing, thread, action && action->steps, 0);
}

static bool has_tid(const u32_vec *tids, pid_t tid)
{
    vec_for_each (each, tids)
        if (*each == (u32)tid)
            return true;
    return false;
}

/* Pruning holds every thread. Only those that were held before, and have no action, stay so. */
static struct error *prune_while_running(const struct live_run *run)
{
    struct tracing *tracing = run->live->tracing;
    AUTO_VEC u32_vec held = {0};
    for (size_t i = 0; i < tracing_thread_count(tracing); i++) {
        const struct traced_thread *thread = tracing_thread_at(tracing, i);
        if (thread->is_held && !actions_find(run->actions, thread->tracee->tid))
            TRY(vec_push(&held, (u32)thread->tracee->tid));
    }
    TRY(ring_set_prune(&run->live->recorder.rings, tracing));
    for (size_t i = 0; i < tracing_thread_count(tracing); i++) {
        struct traced_thread *thread = tracing_thread_at(tracing, i);
        if (thread->is_held && !has_tid(&held, thread->tracee->tid))
            TRY(tracee_unless_vanished(carry_on(run, thread)));
    }
    return NULL;
}

static struct error *take_step(struct live_run *run, struct traced_thread *thread)
{
    const struct action *action = actions_find(run->actions, thread->tracee->tid);
    /* The step may be one that another thread's stop overtook, and that is no longer wanted. */
    if (!action || !action->steps)
        return carry_on(run, thread);
    struct registers registers;
    TRY(tracee_get_registers(thread->tracee, &registers));
    u64 pc = registers_pc(&registers);
    if (pc >= action->range_start && pc < action->range_end && !points_find(run->points, pc, false))
        return carry_on(run, thread);
    return stop_with(run, (struct stop){.reason = REASON_STEP, .tid = thread->tracee->tid});
}

static struct error *take_point(struct live_run *run, const struct tracing_event *event)
{
    const struct point *point =
        points_find(run->points, event->address, event->kind == TRACING_WATCHPOINT);
    if (!point)
        return carry_on(run, event->thread);
    return stop_with(
        run,
        (struct stop){.reason = REASON_POINT, .tid = event->thread->tracee->tid, .point = *point});
}

static struct error *take_signal(struct live_run *run, const struct tracee *tracee, int signal)
{
    struct registers registers;
    siginfo_t info = {0};
    TRY(tracee_get_registers(tracee, &registers));
    TRY(tracee_get_siginfo(tracee, &info));
    return stop_with(run, (struct stop){.reason = REASON_SIGNAL,
                                        .tid = tracee->tid,
                                        .signal = signal,
                                        .address = registers_pc(&registers),
                                        .fault_address = (uintptr_t)info.si_addr});
}

static struct error *take_event(struct live_run *run, const struct tracing_event *event)
{
    switch (event->kind) {
    case TRACING_BREAKPOINT:
    case TRACING_WATCHPOINT:
        return take_point(run, event);
    case TRACING_STEPPED:
        return take_step(run, event->thread);
    case TRACING_SIGNAL:
        return take_signal(run, event->thread->tracee, event->signal);
    case TRACING_EXEC:
        return stop_with(run, (struct stop){.reason = REASON_EXEC, .tid = run->live->pid});
    case TRACING_PROCESS_EXIT:
    case TRACING_OVER:
        run->live->is_over = true;
        return stop_with(run, (struct stop){.reason = REASON_EXIT, .status = event->status});
    default:
        return NULL;
    }
}

static struct error *wait_for_stop(struct live_run *run, const struct interrupter *interrupter)
{
    struct tracing *tracing = run->live->tracing;
    struct ring_set *rings = &run->live->recorder.rings;
    if (ring_set_needs_pruning(rings))
        TRY(ring_set_prune(rings, tracing));
    TRY(resume_threads(run));
    while (!run->has_stopped) {
        struct tracing_event event;
        TRY(tracing_wait(tracing, TICK_MS, interrupter->fd, &event));
        TRY(tracee_unless_vanished(take_event(run, &event)));
        if (run->has_stopped)
            break;
        if (interrupter->is_due(interrupter->context))
            return stop_with(run, (struct stop){.reason = REASON_INTERRUPT, .tid = run->stop->tid});
        /* A quiet tick comes first, as the other threads may be ending too. */
        if (event.kind == TRACING_NOTHING && !is_any_running(tracing))
            return stop_with(run, (struct stop){.reason = REASON_NONE_RUNNING});
        if (ring_set_needs_pruning(rings))
            TRY(prune_while_running(run));
    }
    return NULL;
}

struct error *live_run(struct live *live, const action_vec *actions, const point_vec *points,
                       const struct interrupter *interrupter, struct stop *stop)
{
    recorder_close_history(&live->recorder);
    struct live_run run = {.live = live, .actions = actions, .points = points, .stop = stop};
    struct error *error = wait_for_stop(&run, interrupter);
    if (live->is_over)
        return error;
    TRY(error_first(error, tracing_hold_all(live->tracing)));
    /* The process may have ended while its threads were being stopped. */
    run.has_stopped = tracing_thread_count(live->tracing) > 0;
    if (!run.has_stopped)
        return wait_for_stop(&run, interrupter);
    if (!tracing_find_thread(live->tracing, stop->tid))
        stop->tid = tracing_thread_at(live->tracing, 0)->tracee->tid;
    return NULL;
}
