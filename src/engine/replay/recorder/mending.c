#include "engine/replay/recorder/mending.h"

#include "base/clock.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorder/diversion.h"
#include "kernel/thread_status.h"

static bool is_overdue(const struct recorded_call *call, struct time_limit limit)
{
    return limit.ns && clock_now() - call->started_at >= limit.ns;
}

/* Whether nothing waits for it that would have ended its call if it were not traced. */
static bool was_woken_in_vain(const struct recorded_thread *thread, bool may_have_ended)
{
    const struct tracee_stop *stop = &thread->tracee->stop;
    struct thread_status status;
    if (error_discard(thread_status_read(thread->tracee->tid, &status)))
        return false;
    u64 signals = status.waiting_signals;
    if (stop->kind == STOP_SIGNAL && stop->signal)
        signals |= signal_bit(stop->signal);
    for (int signal = 1; signal < NSIG; signal++)
        if ((signals & signal_bit(signal)) &&
            thread_status_effect(&status, signal) != SIGNAL_IGNORED)
            return false;
    /* With none, another thread has taken it, unless the call can have ended so by itself. */
    return signals || thread->is_disturbed || !(thread->call.is_filtered || may_have_ended);
}

/* By its time limit. One that receives also ends at passed descriptors and at an error. */
static bool may_have_ended_short(const struct recorded_thread *thread,
                                 const struct system_call *call, bool has_begun)
{
    bool receives =
        call->number == SYS_recvfrom || call->number == SYS_recvmsg || call->number == SYS_recvmmsg;
    return is_overdue(&thread->call, cut_call_time_limit(thread->tracee, call)) ||
           (receives && !has_begun && process_has_one_thread(thread->tracee->pid));
}

/* The rest may need another call than the program's, which its filter can forbid. */
static bool can_make_rest(const struct recorded_thread *thread, const struct system_call *call,
                          struct system_call *rest)
{
    if (rest->number == call->number || confinement_allows(&thread->space->confinement, rest) ||
        cut_call_fall_back(call, rest))
        return true;
    log_note(thread->recorder, "a call may have returned early, as it does when a signal is "
                               "handled; the program's seccomp filter keeps it from going on");
    return false;
}

static void wait_again(struct recorded_thread *thread, struct system_call *call)
{
    struct recorded_call *own = &thread->call;
    struct time_limit limit = cut_call_time_limit(thread->tracee, call);
    if (is_overdue(own, limit)) {
        call->result = limit.result;
        registers_set_call(&thread->registers, call);
    } else {
        machine_rewind_call(&thread->registers, call->number);
        own->is_again = true;
    }
}

/* A transfer that never sleeps, such as getrandom's, still looks for signals between pages. */
static bool may_have_been_cut(const struct recorded_thread *thread, i64 result)
{
    const struct recorded_call *own = &thread->call;
    if (result <= 0)
        return own->row.traits & TRAIT_SLEEPS;
    /* Most short reads are natural. One of /dev/zero is cut at a page. */
    return !own->is_foreign &&
           (thread->is_disturbed || !(own->row.traits & TRAIT_READS) || result % PAGE_BYTES == 0);
}

struct error *mending_mend(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    struct system_call call = registers_call(&thread->registers);
    bool has_begun = own->has_rest, has_moved = true;
    own->has_rest = false;
    if (has_begun) {
        bool has_ended =
            call.result <= 0 && call.result != -EINTR && !system_call_will_restart(&call);
        i64 more = MAX(call.result, 0);
        has_moved = more;
        thread->registers = own->whole;
        call = registers_call(&thread->registers);
        call.result += more;
        registers_set_call(&thread->registers, &call);
        if (has_ended || (!more && is_overdue(own, cut_call_time_limit(thread->tracee, &call))))
            return recorded_set_registers(thread);
    } else if (!may_have_been_cut(thread, call.result)) {
        return NULL;
    }
    struct call_rest rest = {0};
    if (call.result > 0 && !thread->recorder->is_leaving)
        rest = cut_call_rest(thread->tracee, &call, has_begun);
    if (call.result == -EINTR && was_woken_in_vain(thread, false)) {
        wait_again(thread, &call);
    } else if (rest.kind == REST_GOES_ON &&
               was_woken_in_vain(thread, may_have_ended_short(thread, &call, has_begun)) &&
               can_make_rest(thread, &call, &rest.call)) {
        own->has_rest = true;
        if (has_moved) /* or a stream of ignored signals would put its time limit off for ever */
            own->started_at = clock_now();
        own->whole = thread->registers;
        registers_prepare_call(&thread->registers, &rest.call, recorded_pc(thread) - SYSCALL_SIZE);
    } else if (!has_begun) {
        return NULL;
    }
    return recorded_set_registers(thread);
}

struct error *mending_settle(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    bool was_diverted = own->scratch.size;
    diversion_end(thread);
    if (own->has_rest) {
        own->has_rest = false;
        thread->registers = own->whole;
        return recorded_set_registers(thread);
    }
    struct system_call call = registers_call(&thread->registers);
    if (!was_diverted || call.result != -RESTART_BLOCK || call.number == NO_SYSTEM_CALL)
        return NULL;
    call.number = own->made.number;
    call.result = own->made.result = -RESTART_NO_HANDLER;
    registers_set_call(&thread->registers, &call);
    return recorded_set_registers(thread);
}
