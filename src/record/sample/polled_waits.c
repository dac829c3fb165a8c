#include "record/sample/polled_waits.h"

#include <errno.h>

#include "base/clock.h"
#include "kernel/thread_status.h"

enum {
    /* A thread that has just been woken seldom waits this long, and one that was preempted does. */
    PREEMPTION_NS = 200000,
    /* What a thread has not used also holds the stops for its samples, and what a hypervisor took.
     * So no more is kept than can have gone by unseen between two waits that are met. */
    POOL_LOOKS = 4,
    LEAST_POOL_MS = 8, /* the sum of CPU time lags by a tick of the scheduler */
};

static struct error *charge(struct wait_ledger *ledger, struct waiting_thread *thread, u64 until,
                            u64 time, bool has_ended)
{
    u64 ns = until - MIN(thread->since, until);
    thread->since = until;
    thread->pool_ns -= (i64)ns;
    if (!thread->has_stack)
        return wait_ledger_charge_stackless(ledger, thread, ns, time);
    return has_ended ? wait_ledger_close(ledger, thread, ns, time)
                     : wait_ledger_charge(ledger, thread, ns, time);
}

/* A wait that several looks have met began and ended, on average, halfway to the looks around it.
 * One that a single look has met gets its share of the pool alone. */
static struct error *end_wait(struct wait_ledger *ledger, struct waiting_thread *thread, u64 now)
{
    if (thread->phase != PHASE_BLOCKED)
        return NULL;
    thread->phase = PHASE_RUNNING;
    bool was_long = thread->unseen_ns == 0;
    u64 until = was_long ? thread->seen_at + (now - thread->seen_at) / 2 : thread->since;
    return charge(ledger, thread, until, thread->seen_at, true);
}

/* The thread has run since it was last settled. */
static struct error *settle(struct wait_ledger *ledger, struct waiting_thread *thread,
                            const struct thread_schedule *schedule, u64 now)
{
    u64 queued_ns = schedule->queued_ns - thread->schedule.queued_ns;
    u64 arrivals = schedule->arrivals - thread->schedule.arrivals;
    u64 others = arrivals - MIN(arrivals, (u64)(thread->phase == PHASE_BLOCKED));
    u64 preempted_ns = others && queued_ns / arrivals >= PREEMPTION_NS ? queued_ns : 0;
    i64 limit = (i64)MAX(POOL_LOOKS * ledger->gap_ns, LEAST_POOL_MS * NS_PER_MS);
    thread->preempted_ns += preempted_ns;
    thread->pool_ns += (i64)(now - thread->settled_at - preempted_ns -
                             (schedule->cpu_ns - thread->schedule.cpu_ns));
    thread->schedule = *schedule;
    thread->settled_at = now;
    TRY(end_wait(ledger, thread, now));
    thread->pool_ns = MAX(-limit, MIN(thread->pool_ns, limit));
    return NULL;
}

static struct error *remove_thread(struct wait_ledger *ledger, struct waiting_thread *thread,
                                   u64 now)
{
    thread->pool_ns += (i64)(thread->phase == PHASE_BLOCKED ? now - thread->settled_at : 0);
    TRY(end_wait(ledger, thread, now));
    thread->pool_ns = 0;
    return wait_ledger_remove(ledger, thread, now);
}

static struct error *look_at(struct wait_ledger *ledger, struct waiting_thread *thread)
{
    struct thread_schedule schedule;
    u64 now = clock_now();
    /* An exec by another thread takes over the id, and brings its own sums. */
    if (!thread_watch_schedule(&thread->watch, &schedule) ||
        schedule.arrivals < thread->schedule.arrivals)
        return remove_thread(ledger, thread, now);
    if (schedule.arrivals != thread->schedule.arrivals ||
        schedule.cpu_ns != thread->schedule.cpu_ns)
        TRY(settle(ledger, thread, &schedule, now));

    int refusal;
    TRY(wait_ledger_look(ledger, thread, &refusal));
    if (thread->phase == PHASE_BLOCKED) {
        thread->unseen_ns = 0;
    } else if (!refusal || refusal == EACCES) {
        thread->phase =
            !refusal || !thread_is_running(thread->watch.tid) ? PHASE_BLOCKED : PHASE_RUNNING;
        thread->since = now - ledger->gap_ns / 2;
        thread->unseen_ns = MAX(ledger->gap_ns, 1);
    }
    thread->seen_at = thread->has_stack ? MAX(now, thread->stack.time) : now;
    if (thread->phase == PHASE_BLOCKED && now - thread->since >= LONGEST_PART_NS)
        TRY(charge(ledger, thread, now, now, false));
    return NULL;
}

static struct error *add_new_threads(struct wait_ledger *ledger, const struct target *target)
{
    AUTO_VEC tick_vec known = {0};
    TRY(proc_timer_threads(ledger->timer, &known));
    vec_for_each (found, &known) {
        struct waiting_thread *thread;
        if (wait_ledger_find(ledger, found->tid) || !target_has_thread(target, found->tid))
            continue;
        TRY(wait_ledger_add(ledger, found->pid, found->tid, clock_now(), &thread));
        thread_watch_schedule(&thread->watch, &thread->schedule);
        thread->settled_at = thread->since;
    }
    return NULL;
}

struct error *polled_waits_look(struct wait_ledger *ledger, const struct target *target)
{
    TRY(add_new_threads(ledger, target));
    for (size_t i = ledger->threads.count; i-- > 0;)
        TRY(look_at(ledger, &ledger->threads.items[i]));
    return NULL;
}

struct error *polled_waits_end(struct wait_ledger *ledger, u64 time)
{
    while (ledger->threads.count)
        TRY(remove_thread(ledger, vec_last(&ledger->threads), time));
    return NULL;
}
