/* Threads and processes that begin, change their program, end or are let go. */
#include <sched.h>

#include "engine/cache/system_call.h"
#include "engine/control/tracing_state.h"

/* Address spaces */

static struct error *create_space(struct tracing *tracing, pid_t pid, u32 version,
                                  struct space **created)
{
    AUTO_FREE struct space *space = calloc(1, sizeof *space);
    TRY_ALLOC(space);
    struct announcer *announcer = &space->view.announcer;
    announcer->version = version;
    if (tracing->options.sink.code) {
        announcer->sink = &tracing->options.sink;
        TRY(announcer_add_process(announcer, pid));
    }
    *created = TAKE(space);
    return NULL;
}

static void join_space(struct thread *thread, struct space *space)
{
    thread->space = space;
    space->users++;
    space->traced += thread_is_traced(thread);
}

static bool has_sibling(const struct thread *thread)
{
    vec_for_each (other, &thread->tracing->threads)
        if (*other != thread && (*other)->space == thread->space &&
            (*other)->log.pid == thread->log.pid)
            return true;
    return false;
}

static void leave_space(struct thread *thread)
{
    struct space *space = thread->space;
    visit_abandon(&thread->visit);
    if (thread->vfork_parent)
        TAKE(thread->vfork_parent)->vfork_child = NULL;
    if (thread->vfork_child)
        TAKE(thread->vfork_child)->vfork_parent = NULL;
    if (!has_sibling(thread))
        announcer_remove_process(&space->view.announcer, thread->log.pid);
    if (space->in_sequence == thread)
        space->in_sequence = NULL;
    space->traced -= thread_is_traced(thread);
    thread->space = NULL;
    if (--space->users)
        return;
    if (space->cache)
        cache_close(space->cache);
    code_view_free(&space->view);
    free(space);
}

/* Telling the sink */

static struct error *tell(const struct thread *thread, struct trace_thread_event event)
{
    const struct trace_sink *sink = &thread->tracing->options.sink;
    event.pid = thread->log.pid;
    event.tid = thread->log.tid;
    event.counts = thread->public.counts;
    if (!sink->thread || !thread->is_announced)
        return NULL;
    proc_thread_name(event.tid, event.name);
    return sink->thread(sink->context, &event);
}

static struct error *tell_begin(struct thread *thread, const struct thread *parent)
{
    thread->is_announced = true;
    return tell(thread, (struct trace_thread_event){.change = TRACE_THREAD_BEGAN,
                                                    .parent_pid = parent ? parent->log.pid : 0,
                                                    .parent_tid = parent ? parent->log.tid : 0});
}

static struct error *tell_end(struct thread *thread, bool has_exited)
{
    struct error *error = trace_log_flush(&thread->log);
    struct trace_thread_event event = {.change = TRACE_THREAD_ENDED,
                                       .has_exited = has_exited,
                                       .status =
                                           has_exited ? thread_tracee(thread)->stop.status : 0,
                                       .fatal_signal = has_exited ? thread->fatal_signal : 0};
    error = error_first(error, tell(thread, event));
    thread->is_announced = false;
    return error;
}

/* Beginning */

struct error *tracing_add_thread(struct tracing *tracing, struct tracee *tracee,
                                 struct space *space, struct thread **added)
{
    TRY(vec_reserve(&tracing->threads, 1));
    TRY(vec_reserve(&tracing->ended, tracing->threads.count + 1));
    AUTO_FREE struct thread *thread = calloc(1, sizeof *thread);
    TRY_ALLOC(thread);
    if (!space)
        TRY(create_space(tracing, tracee->pid, 0, &space));
    thread->public.tracee = tracee;
    thread->tracing = tracing;
    thread->phase = PHASE_FREE;
    thread->log.sink = &tracing->options.sink;
    thread->log.counts = &thread->public.counts;
    thread->log.pid = tracee->pid;
    thread->log.tid = tracee->tid;
    join_space(thread, space);
    tracee->data = *added = thread;
    return vec_push(&tracing->threads, TAKE(thread));
}

void thread_check_stack(struct thread *thread)
{
    if (thread->public.backend == TRACE_TRANSLATE)
        thread->avoids_cache =
            warnings_add_error(thread->tracing->options.warnings,
                               error_context(cache_check_stack(thread_tracee(thread)),
                                             "single-stepping, which is very slow"));
}

void thread_note_call(struct thread *thread, bool is_inside)
{
    if (thread->is_in_call)
        return;
    thread->is_in_call = true;
    thread->is_sigreturn = false;
    thread->instruction.form.kind = FORM_SYSCALL;
    watched_call_join(&thread->call, is_inside);
}

struct error *thread_set_backend(struct thread *thread, enum trace_backend backend,
                                 const struct thread *parent)
{
    struct space *space = thread->space;
    bool was_traced = thread_is_traced(thread), is_traced = backend != TRACE_OFF;
    bool is_told = is_traced || thread->tracing->options.announces_all_threads;
    if (is_traced && !space->traced) /* nobody has been watching its system calls */
        code_view_forget(&space->view, 0, UINT64_MAX);
    space->traced += (size_t)is_traced - was_traced;
    thread->public.backend = backend;
    thread_check_stack(thread);
    if (was_traced && !is_traced)
        TRY(trace_log_flush(&thread->log));
    if (is_told != thread->is_announced)
        TRY(is_told ? tell_begin(thread, parent) : tell_end(thread, false));
    if (is_traced == was_traced)
        return NULL;
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    if (is_traced)
        TRY(code_view_probe_thread(&space->view, thread_tracee(thread), &thread->registers));
    return thread_abort_sequence(thread);
}

static u64 clone_flags(const struct thread *parent)
{
    const struct registers *registers = &parent->registers;
    u64 flags = 0;
    if (registers->orig_rax == CALL_CLONE3)
        tracee_read(thread_tracee(parent), registers->rdi, &flags, sizeof flags);
    if (registers->orig_rax == CALL_CLONE)
        flags = registers->rdi;
    return registers->orig_rax == CALL_VFORK ? CLONE_VM | CLONE_VFORK : flags;
}

static struct error *copy_breakpoints(const struct space *from, struct breakpoints *to)
{
    return vec_append(&to->all, from->view.breakpoints.all.items, from->view.breakpoints.all.count);
}

static struct error *set_child_free(struct thread *parent, struct tracee *child, u64 flags)
{
    struct space *space = parent->space;
    SCOPED(breakpoints_free) struct breakpoints copy = {0};
    if (flags & CLONE_VM) {
        breakpoints_plant(&space->view.breakpoints, child, 0, UINT64_MAX, false);
        parent->has_free_guest = space->has_unplanted = true;
        space->free_guests++;
    } else {
        TRY(copy_breakpoints(space, &copy));
        breakpoints_plant(&copy, child, 0, UINT64_MAX, false);
    }
    return tracer_detach(&parent->tracing->tracer, child, 0);
}

static struct error *adopt_child(struct thread *parent, struct tracee *tracee, u64 flags)
{
    struct space *space = parent->space;
    bool is_process = tracee->pid != parent->log.pid, shares = !is_process || (flags & CLONE_VM);
    struct thread *child = NULL;
    TRY(tracing_add_thread(parent->tracing, tracee, shares ? space : NULL, &child));
    child->wants_hold = parent->wants_hold;
    child->must_settle = tracee->stop.kind == STOP_GROUP;
    if (flags & CLONE_VFORK) {
        child->vfork_parent = parent;
        parent->vfork_child = child;
    }
    if (!shares) {
        TRY(copy_breakpoints(space, &child->space->view.breakpoints));
        child->space->has_unplanted = true;
    }
    TRY(thread_set_backend(child, parent->public.backend, parent));
    if (is_process && shares && space->view.announcer.sink)
        TRY(code_view_share(&space->view, tracee->pid));
    if (!is_process && watchpoints_any(&space->watchpoints))
        TRY(watchpoints_apply(&space->watchpoints, tracee));
    TRY(tracee_get_registers(tracee, &child->registers));
    return thread_go(child);
}

static struct error *handle_spawn(struct thread *parent, struct tracee *child)
{
    thread_note_call(parent, true);
    struct error *error = tracee_get_registers(thread_tracee(parent), &parent->registers);
    if (child && child->pid != parent->log.pid && !parent->tracing->options.follow_forks)
        error = error_first(error, set_child_free(parent, child, clone_flags(parent)));
    else if (child)
        error = error_first(error, adopt_child(parent, child, clone_flags(parent)));
    TRY(tracee_unless_vanished(error));
    return thread_go(parent);
}

/* Ending */

static void unlist(struct thread *thread)
{
    struct tracing *tracing = thread->tracing;
    size_t kept = 0;
    vec_for_each (other, &tracing->threads)
        if (*other != thread)
            tracing->threads.items[kept++] = *other;
    tracing->threads.count = kept;
    kept = 0;
    vec_for_each (event, &tracing->events)
        if (event->thread != &thread->public)
            tracing->events.items[kept++] = *event;
    tracing->events.count = kept;
}

static struct error *end_thread(struct thread *thread)
{
    if (thread->phase == PHASE_ENDING)
        return NULL;
    struct error *error = NULL;
    struct departure departure;
    if (visit_is_on(&thread->visit) && thread_tracee(thread)->is_stopped)
        error = tracee_unless_vanished(thread_leave_cache(thread, &departure));
    error = error_first(error, tell_end(thread, true));
    leave_space(thread);
    unlist(thread);
    thread->phase = PHASE_ENDING;
    thread->public.is_held = false;
    thread->tracing->ended.items[thread->tracing->ended.count++] = thread;
    return error;
}

static void forget_tracee(struct thread *thread)
{
    thread->last_tracee = *thread_tracee(thread);
    thread->public.tracee = &thread->last_tracee;
}

static struct error *report_end(struct thread *thread)
{
    forget_tracee(thread);
    const struct tracee *tracee = thread_tracee(thread);
    return vec_push(&thread->tracing->events,
                    (struct tracing_event){.kind = tracee->tid == tracee->pid ? TRACING_PROCESS_EXIT
                                                                              : TRACING_THREAD_EXIT,
                                           .thread = &thread->public,
                                           .status = tracee->stop.status});
}

/* The main thread stays traced, since its end is the end of the process. */
static struct error *handle_exit(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    struct error *error = end_thread(thread);
    if (tracee->is_stopped && tracee->tid == tracee->pid)
        return error_first(error, tracee_resume(tracee, RESUME_RUN, 0));
    /* If it was killed just now it cannot be let go, and must be collected. */
    if (tracee->is_stopped && error_discard(tracee_detach(tracee, 0)))
        return error;
    error = error_first(error, report_end(thread));
    if (tracee->stop.kind != STOP_GONE)
        tracer_forget(&thread->tracing->tracer, tracee);
    return error;
}

static struct error *handle_exec(struct thread *thread, struct tracee *replaced)
{
    struct tracee *tracee = thread_tracee(thread);
    if (replaced && replaced->data) {
        TRY(end_thread(replaced->data));
        forget_tracee(replaced->data);
    }
    struct space *space = NULL;
    TRY(trace_log_flush(&thread->log));
    TRY(create_space(thread->tracing, tracee->pid, thread->space->view.announcer.version + 1,
                     &space));
    leave_space(thread);
    join_space(thread, space);
    thread_note_call(thread, true);
    thread->has_made_exec = true;
    pid_t former_tid = thread->log.tid;
    thread->log.tid = tracee->tid;
    TRY(tell(thread,
             (struct trace_thread_event){.change = TRACE_THREAD_EXEC, .former_tid = former_tid}));
    thread->phase = PHASE_IN_CALL;
    return watched_call_resume(tracee, 0);
}

struct error *tracing_handle_event(struct tracing *tracing, const struct tracer_event *event)
{
    struct tracee *tracee = event->tracee;
    struct thread *thread = tracee->data;
    if (!thread) /* only when memory ran out as it began */
        return tracee->is_stopped ? tracer_detach(&tracing->tracer, tracee, 0) : NULL;
    switch (tracee->stop.kind) {
    case STOP_SPAWNED:
        return handle_spawn(thread, event->child);
    case STOP_EXEC:
        return handle_exec(thread, event->replaced);
    case STOP_EXITING:
    case STOP_GONE:
        return handle_exit(thread);
    default:
        return thread_handle_stop(thread);
    }
}

/* Letting go */

static struct error *clean_space(struct thread *thread)
{
    struct space *space = thread->space;
    struct tracee *tracee = thread_tracee(thread);
    breakpoints_plant(&space->view.breakpoints, tracee, 0, UINT64_MAX, false);
    bool has_signal = tracee->stop.kind == STOP_SIGNAL && tracee->stop.signal;
    if (space->cache && !space->cache->visitors) {
        cache_memory_release(&space->cache->memory);
        if (!has_signal && tracee->stop.kind != STOP_SPAWNED &&
            !error_discard(cache_memory_unmap(&space->cache->memory, tracee)))
            cache_close(TAKE(space->cache));
    }
    return watchpoints_any(&space->watchpoints)
               ? watchpoints_apply(&(struct watchpoints){0}, tracee)
               : NULL;
}

static struct error *prepare_release(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    if (!tracee->is_stopped || visit_is_on(&thread->visit))
        return NULL;
    TRY(tracee_get_registers(tracee, &thread->registers));
    TRY(code_view_probe_thread(&thread->space->view, tracee, &thread->registers));
    TRY(thread_abort_sequence(thread));
    TRY(clean_space(thread));
    bool is_adopted, has_signal = tracee->stop.kind == STOP_SIGNAL && tracee->stop.signal;
    if (has_signal || tracee->stop.kind == STOP_SPAWNED)
        return NULL;
    return watched_call_adopt(&thread->call, tracee, &thread->registers, &is_adopted);
}

struct error *tracing_release_all(struct tracing *tracing)
{
    struct error *error = NULL;
    vec_for_each (thread, &tracing->threads) {
        error = error_first(error, tracee_unless_vanished(prepare_release(*thread)));
        error = error_first(error, tell_end(*thread, false));
    }
    while (tracing->threads.count) {
        struct thread *thread = tracing->threads.items[--tracing->threads.count];
        leave_space(thread);
        free(thread);
    }
    tracer_close(&tracing->tracer);
    tracing->events.count = 0;
    vec_for_each (thread, &tracing->ended)
        free(*thread);
    tracing->ended.count = 0;
    return error;
}
