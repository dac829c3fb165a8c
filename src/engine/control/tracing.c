/* The interface, and the loop that keeps the threads going. */
#include "engine/control/tracing.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "engine/cache/x86/processor.h"
#include "engine/control/call_clock.h"
#include "engine/control/questions.h"
#include "engine/control/thread_life.h"
#include "engine/control/thread_run.h"
#include "engine/control/thread_stop.h"
#include "kernel/scheduling.h"

enum {
    MAILBOX_POLLS = 32,
    REVIEW_NS = 2000000,    /* how often the load, the clock and `wake_fd` are looked at */
    BUSY_POLL_NS = 2000000, /* how long to poll for a thread that is sure to ask again */
    CALL_POLL_NS = 100000,
    WATCH_NS = 10000000, /* how much later than it should a time limit can end */
    SHORTEST_NAP_NS = 20000,
    LONGEST_NAP_NS = 2000000,
    RETURN_MS = 100,
    GIVE_UP_MS = 1000,
};

struct error *tracing_create(const struct tracing_options *options, struct tracing **created)
{
    AUTO_FREE struct tracing *tracing = calloc(1, sizeof *tracing);
    TRY_ALLOC(tracing);
    AUTO_CLOSE int doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell < 0)
        return error_system(errno, "cannot make an eventfd");
    TRY(tracee_wakeup_open(&tracing->wakeup));
    tracing->doorbell = doorbell;
    doorbell = -1;
    tracing->options = *options;
    if (!options->policy)
        tracing->options.policy = options->sink.chunk ? &tracing_policy : &counting_policy;
    pacing_open(&tracing->pacing);
    *created = TAKE(tracing);
    return NULL;
}

void tracing_close(struct tracing *tracing)
{
    error_free(tracing_detach(tracing));
    vec_free(&tracing->threads);
    vec_free(&tracing->ended);
    vec_free(&tracing->events);
    vec_free(&tracing->path_storage);
    vec_free(&tracing->spaces);
    vec_free(&tracing->clocked);
    cache_pool_free(&tracing->pool);
    questions_free(tracing);
    fd_close(&tracing->doorbell);
    pacing_close(&tracing->pacing);
    fd_close(&tracing->wakeup);
    free(tracing);
}

size_t tracing_thread_count(const struct tracing *tracing)
{
    return tracing->threads.count;
}

struct traced_thread *tracing_thread_at(const struct tracing *tracing, size_t index)
{
    return &tracing->threads.items[index]->public;
}

struct traced_thread *tracing_find_thread(const struct tracing *tracing, pid_t tid)
{
    const struct tracee *tracee = tracer_find(&tracing->tracer, tid);
    struct thread *thread = tracee ? tracee->data : NULL;
    return thread && thread->state != THREAD_ENDED ? &thread->public : NULL;
}

const struct shortfalls *tracing_shortfalls(const struct tracing *tracing)
{
    return &tracing->shortfalls;
}

void tracing_report_signals(struct tracing *tracing, u64 signals)
{
    tracing->reported_signals = signals;
}

/* The loop */

/* A thread that was killed will report its end. After any other error it stays where it is. */
static struct error *survive(struct thread *thread, struct error *error)
{
    if (!error || !thread || thread->state == THREAD_ENDED)
        return tracee_unless_vanished(error);
    struct tracee *tracee = thread_tracee(thread);
    if (tracee->is_stopped && visit_is_on(&thread->visit))
        error_free(thread_leave_cache(thread));
    if (tracee_vanished(error) && tracee->is_stopped) {
        thread_become(thread, THREAD_SETTLING);
        error_free(tracee_interrupt(tracee));
        error_free(tracee_resume(tracee, RESUME_RUN, 0));
    } else if (tracee->is_stopped) {
        thread_become(thread, THREAD_HELD);
    }
    return tracee_unless_vanished(error);
}

static struct error *wake_parked(struct tracing *tracing)
{
    for (size_t i = 0; i < tracing->threads.count; i++) {
        struct thread *thread = tracing->threads.items[i];
        if (thread->state == THREAD_PARKED)
            TRY(survive(thread, thread_go(thread)));
    }
    return NULL;
}

static size_t count_in(const struct tracing *tracing, enum thread_state first,
                       enum thread_state last)
{
    size_t count = 0;
    for (enum thread_state state = first; state <= last; state++)
        count += tracing->count_in[state];
    return count;
}

static void note_deadline(struct tracing *tracing, u64 deadline)
{
    if (deadline && (!tracing->deadline || deadline < tracing->deadline))
        tracing->deadline = deadline;
}

static void keep_time(struct tracing *tracing, u64 now)
{
    if (now - tracing->watched_at >= WATCH_NS) {
        tracing->watched_at = now;
        call_clock_tick(tracing);
    }
    if (!tracing->deadline || now < tracing->deadline)
        return;
    tracing->deadline = 0;
    vec_for_each (thread, &tracing->threads)
        note_deadline(tracing,
                      watched_call_keep_time(&(*thread)->call, thread_tracee(*thread), now));
}

static struct error *work(struct tracing *tracing, bool *has_worked)
{
    *has_worked = false;
    int rounds = tracing->pacing.is_polling ? MAILBOX_POLLS : 1;
    for (int round = 0; round < rounds && tracing->count_in[THREAD_IN_CACHE]; round++) {
        TRY(questions_answer(tracing, has_worked));
        processor_relax();
    }
    struct tracer_event event;
    TRY(tracer_wait(&tracing->tracer, false, &event));
    if (!event.tracee)
        return NULL;
    *has_worked = true;
    struct thread *thread = event.tracee->data;
    TRY(survive(thread, thread_handle_event(tracing, &event)));
    if (thread && thread->state == THREAD_IN_CALL)
        note_deadline(tracing, thread->call.deadline);
    return tracing->count_in[THREAD_PARKED] ? wake_parked(tracing) : NULL;
}

static bool expects_more(const struct tracing *tracing, u64 idle_ns)
{
    if (!tracing->pacing.is_polling)
        return false;
    if (idle_ns < CALL_POLL_NS)
        return count_in(tracing, THREAD_IN_CACHE, THREAD_TAKING_SIGNAL);
    return idle_ns < BUSY_POLL_NS && count_in(tracing, THREAD_IN_CACHE, THREAD_STEPPING);
}

/* Says whether the caller's descriptor, or a signal handler, ended it. */
static bool sleep_for(struct tracing *tracing, u64 ns, int wake_fd)
{
    struct pollfd fds[] = {
        {tracing->wakeup, POLLIN, 0}, {tracing->doorbell, POLLIN, 0}, {wake_fd, POLLIN, 0}};
    int ready = ppoll(fds, COUNT_OF(fds), &(struct timespec){0, (long)ns}, NULL);
    if (ns && fds[0].revents)
        tracer_expect(&tracing->tracer, tracee_wakeup_clear(tracing->wakeup));
    if (ns && fds[1].revents)
        eventfd_read(tracing->doorbell, &(eventfd_t){0});
    return ready < 0 || fds[2].revents;
}

/* Tells the threads not to poll, and returns until when perfloom may sleep. */
static u64 prepare_sleep(const struct tracing *tracing, u64 now, u64 idle_ns, u64 until)
{
    vec_for_each (space, &tracing->spaces) {
        const struct cache *cache = (*space)->cache;
        if (cache)
            cache_set_patience(cache, 0);
        if (cache && cache_has_silent_visitors(cache))
            until = MIN(until, now + MIN(SHORTEST_NAP_NS + idle_ns / 4, LONGEST_NAP_NS));
    }
    if (tracing->clocked.count)
        until = MIN(until, tracing->watched_at + WATCH_NS);
    if (tracing->tracer.owes_sweep)
        until = MIN(until, tracing->tracer.sweep_due);
    return tracing->deadline ? MIN(until, tracing->deadline) : until;
}

static bool has_event(const struct tracing *tracing)
{
    return tracing->events.count || !tracing->tracer.threads.count;
}

static bool are_all_held(const struct tracing *tracing)
{
    return count_in(tracing, THREAD_HELD, THREAD_HELD) == tracing->threads.count;
}

/* It comes back every so often, since it cannot tell when a signal handler runs while it works. */
static struct error *run_until(struct tracing *tracing, bool (*is_done)(const struct tracing *),
                               int timeout_ms, int wake_fd)
{
    u64 now = clock_now(), last_work = now;
    timeout_ms = timeout_ms < 0 ? RETURN_MS : MIN(timeout_ms, RETURN_MS);
    u64 deadline = now + (u64)timeout_ms * NS_PER_MS;
    for (bool is_woken = false; !is_woken && !is_done(tracing);) {
        bool has_worked;
        TRY(work(tracing, &has_worked));
        now = clock_now();
        is_woken = now >= deadline;
        keep_time(tracing, now);
        if (has_worked)
            last_work = now;
        if (has_worked && now - tracing->reviewed_at >= REVIEW_NS) {
            tracing->reviewed_at = now;
            pacing_review(&tracing->pacing);
            is_woken |= wake_fd >= 0 && sleep_for(tracing, 0, wake_fd);
        } else if (!has_worked && !is_woken && !expects_more(tracing, now - last_work)) {
            u64 until = prepare_sleep(tracing, now, now - last_work, deadline);
            is_woken = sleep_for(tracing, until > now ? until - now : 1, wake_fd);
        }
    }
    return NULL;
}

static bool has_queued_event(const struct tracing *tracing, const struct thread *thread)
{
    vec_for_each (event, &tracing->events)
        if (event->thread == &thread->public)
            return true;
    return false;
}

static void free_reported(struct tracing *tracing)
{
    size_t kept = 0;
    vec_for_each (thread, &tracing->ended) {
        if (has_queued_event(tracing, *thread) || thread_tracee(*thread) != &(*thread)->last_tracee)
            tracing->ended.items[kept++] = *thread;
        else
            thread_free(*thread);
    }
    tracing->ended.count = kept;
}

struct error *tracing_wait(struct tracing *tracing, int timeout_ms, int wake_fd,
                           struct tracing_event *event)
{
    *event = (struct tracing_event){0};
    free_reported(tracing);
    TRY(run_until(tracing, has_event, timeout_ms, wake_fd));
    if (tracing->events.count) {
        *event = tracing->events.items[0];
        memmove(tracing->events.items, tracing->events.items + 1,
                --tracing->events.count * sizeof *event);
    } else if (!tracing->tracer.threads.count) {
        event->kind = TRACING_OVER;
    }
    return NULL;
}

/* Holding and resuming */

static void keep_events(struct tracing *tracing)
{
    size_t kept = 0;
    vec_for_each (event, &tracing->events) {
        if (!event->thread->is_held)
            tracing->events.items[kept++] = *event;
        else if (event->kind != TRACING_BREAKPOINT)
            ((struct thread *)event->thread)->kept = *event;
    }
    tracing->events.count = kept;
}

static bool is_told_to_end(void)
{
    return signal_is_pending(SIGTERM) || signal_is_pending(SIGINT) || signal_is_pending(SIGHUP);
}

/* A thread in an uninterruptible sleep may never stop. */
static struct error *hold_all(struct tracing *tracing, bool is_ending)
{
    struct error *error = NULL;
    u64 give_up_at = clock_now() + GIVE_UP_MS * NS_PER_MS;
    tracing->is_holding = true;
    vec_for_each (entry, &tracing->threads) {
        struct thread *thread = *entry;
        if (thread->state == THREAD_PARKED)
            error = error_first(error, survive(thread, thread_go(thread)));
        else if (thread->state != THREAD_HELD)
            error_free(tracee_interrupt(thread_tracee(thread)));
    }
    for (size_t failures = 0; !are_all_held(tracing) && failures <= 4 * tracing->threads.count;) {
        size_t held = tracing->count_in[THREAD_HELD] + tracing->count_in[THREAD_ENDED];
        struct error *failure = run_until(tracing, are_all_held, -1, -1);
        if (held != tracing->count_in[THREAD_HELD] + tracing->count_in[THREAD_ENDED])
            give_up_at = clock_now() + GIVE_UP_MS * NS_PER_MS;
        if (!failure && clock_now() >= give_up_at && (is_ending || is_told_to_end())) {
            error = is_ending
                        ? error
                        : error_first(error, error_new("a thread of the program does not stop"));
            break;
        }
        failures += failure != NULL;
        error = error_first(error, failure);
    }
    tracing->is_holding = false;
    keep_events(tracing);
    return error;
}

struct error *tracing_hold_all(struct tracing *tracing)
{
    return hold_all(tracing, false);
}

static struct error *resume(struct thread *thread, int signal)
{
    struct tracee *tracee = thread_tracee(thread);
    TRY(tracee_get_registers(tracee, &thread->registers));
    return tracee->stop.kind == STOP_SIGNAL ? thread_deliver(thread, signal)
                                            : thread_go_unnoticed(thread);
}

struct error *tracing_resume(struct tracing *tracing, struct traced_thread *traced, bool step,
                             int signal)
{
    struct thread *thread = (struct thread *)traced;
    struct tracee *tracee = traced->tracee;
    if (!traced->is_held)
        return error_new("thread %d is running already", tracee->tid);
    struct tracing_event kept = thread->kept;
    bool reports = kept.kind && (kept.kind != TRACING_STEPPED || step);
    thread->kept.kind = TRACING_NOTHING;
    thread->goal = step ? GOAL_STEP : GOAL_RUN;
    if (signal && (reports || tracee->stop.kind != STOP_SIGNAL)) {
        thread->sent_signal = signal;
        if (tgkill(tracee->pid, tracee->tid, signal) != 0 && errno != ESRCH)
            return error_system(errno, "cannot send signal %d to thread %d", signal, tracee->tid);
    }
    return reports ? vec_push(&tracing->events, kept) : survive(thread, resume(thread, signal));
}

struct error *tracing_resume_all(struct tracing *tracing)
{
    vec_for_each (thread, &tracing->threads)
        if ((*thread)->public.is_held && !has_queued_event(tracing, *thread))
            TRY(tracing_resume(tracing, &(*thread)->public, false, 0));
    return NULL;
}

struct error *tracing_set_backend(struct tracing *tracing, struct traced_thread *thread,
                                  enum trace_backend backend)
{
    if (!thread->is_held || tracing_find_thread(tracing, thread->tracee->tid) != thread)
        return error_new("thread %d is not stopped", thread->tracee->tid);
    ((struct thread *)thread)->wanted = backend;
    return thread_set_backend((struct thread *)thread, backend, NULL);
}

struct error *tracing_flush(struct tracing *tracing)
{
    vec_for_each (thread, &tracing->threads)
        if ((*thread)->public.is_held)
            TRY(thread_flush(*thread));
    return NULL;
}

/* Coming and going */

static struct error *seize(struct tracing *tracing, pid_t pid)
{
    size_t first = tracing->tracer.threads.count;
    struct error *error = tracer_seize(&tracing->tracer, pid);
    struct thread *thread = NULL;
    for (size_t i = first; i < tracing->tracer.threads.count; i++)
        error = error_first(error, thread_add(tracing, tracing->tracer.threads.items[i],
                                              thread ? thread->space : NULL, &thread));
    return error;
}

static struct error *begin_thread(struct thread *thread, enum trace_backend backend)
{
    TRY(confinement_read(&thread->space->confinement, thread_tracee(thread)));
    thread->wanted = backend;
    return thread_set_backend(thread, backend, NULL);
}

static struct error *begin_tracing(struct tracing *tracing, enum trace_backend backend)
{
    /* Only now, or the command would inherit them. Each process takes a few descriptors. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    scheduling_ask_for_promptness();
    vec_for_each (thread, &tracing->threads)
        if ((*thread)->public.is_held && !(*thread)->is_announced)
            TRY(tracee_unless_vanished(begin_thread(*thread, backend)));
    return NULL;
}

struct error *tracing_launch(struct tracing *tracing, struct child *child)
{
    struct tracing_event event = {0};
    TRY(seize(tracing, child->pid));
    child_release(child);
    while (event.kind != TRACING_EXEC) {
        TRY(tracing_wait(tracing, -1, -1, &event));
        if (event.kind == TRACING_SIGNAL)
            TRY(tracing_resume(tracing, event.thread, false, event.signal));
        if (event.kind == TRACING_PROCESS_EXIT || event.kind == TRACING_OVER) {
            TRY(child_check_exec(child));
            return error_new("%s ended before it began", child->program);
        }
    }
    struct error *error = tracee_check_program(child->pid);
    if (error)
        kill(child->pid, SIGKILL);
    return error ? error_context(error, "%s", child->program)
                 : begin_tracing(tracing, tracing->options.backend);
}

struct error *tracing_attach(struct tracing *tracing, pid_t pid)
{
    TRY(seize(tracing, pid));
    TRY(tracing_hold_all(tracing));
    return begin_tracing(tracing, tracing->options.backend);
}

struct error *tracing_detach(struct tracing *tracing)
{
    tracing->reported_signals = 0;
    struct error *error = hold_all(tracing, true);
    return error_first(error, thread_release_all(tracing));
}

struct error *tracing_step_aside(struct tracing *tracing, void (*meanwhile)(void))
{
    AUTO_VEC u32_vec pids = {0};
    enum trace_backend backend = TRACE_OFF;
    TRY(hold_all(tracing, true));
    vec_for_each (thread, &tracing->threads) {
        backend = MAX(backend, (*thread)->wanted);
        (*thread)->public.counts.is_partial = true;
        if (!pids.count || *vec_last(&pids) != (u32)(*thread)->subject.pid)
            TRY(vec_push(&pids, (u32)(*thread)->subject.pid));
    }
    tracing->shortfalls.suspensions += backend != TRACE_OFF;
    TRY(thread_release_all(tracing));
    meanwhile();
    vec_for_each (pid, &pids)
        if (!tracer_find(&tracing->tracer, (pid_t)*pid))
            TRY(tracee_unless_vanished(seize(tracing, (pid_t)*pid)));
    TRY(tracing_hold_all(tracing));
    return begin_tracing(tracing, backend);
}
