#include "engine/replay/recorder/stray_signal.h"

#include <unistd.h>

#include "base/clock.h"
#include "kernel/thread_status.h"

enum { LONGEST_WAKING_NS = 100000000, WAKING_POLL_US = 50, FIRST_QUEUED_SIGNAL = 32 };

/* Not those that are meant for one thread, or for which being sent again makes a difference. */
static bool can_stray(const siginfo_t *info)
{
    u64 others = signal_bit(SIGPROF) | signal_bit(SIGVTALRM) | signal_bit(SIGPIPE) |
                 signal_bit(SIGSYS) | signal_bit(SIGCONT) | signal_bit(SIGTSTP) |
                 signal_bit(SIGTTIN) | signal_bit(SIGTTOU);
    return info->si_signo < FIRST_QUEUED_SIGNAL && !(others & signal_bit(info->si_signo)) &&
           info->si_code != SI_TKILL && !siginfo_is_fault(info);
}

static bool has_been_woken(const struct recorded_thread *sleeper, int signal)
{
    const struct tracee *tracee = sleeper->tracee;
    if ((sleeper->state != RECORDED_IN_CALL && sleeper->state != RECORDED_RETURNED) ||
        !(sleeper->call.row.traits & TRAIT_SLEEPS))
        return false;
    for (u64 end = clock_now() + LONGEST_WAKING_NS;
         thread_is_running(tracee->tid) && clock_now() < end;)
        usleep(WAKING_POLL_US);
    struct registers registers;
    struct thread_status status;
    if (error_discard(tracee_get_registers(tracee, &registers)) || /* it sleeps */
        error_discard(thread_status_read(tracee->tid, &status)))
        return false;
    return (registers_will_restart(&registers) || registers_call(&registers).result == -EINTR) &&
           !(status.blocked_signals & signal_bit(signal));
}

bool stray_signal_is_one(const struct recorded_thread *thread, const siginfo_t *info)
{
    const struct tracee *leader = tracer_find(&thread->recorder->tracer, thread->tracee->pid);
    struct system_call call = registers_call(&thread->registers);
    bool may_be_woken_too = call.number != NO_SYSTEM_CALL || call.result == -EINTR;
    return leader && leader != thread->tracee && leader->data && !thread->recorder->is_leaving &&
           !may_be_woken_too && can_stray(info) && has_been_woken(leader->data, info->si_signo);
}

/* The kernel does so with a signal that has been blocked during the stop for it. */
struct error *stray_signal_put_back(struct recorded_thread *thread, int signal)
{
    struct tracee *tracee = thread->tracee;
    TRY(tracee_get_blocked(tracee, &thread->blocked));
    TRY(tracee_set_blocked(tracee, thread->blocked | signal_bit(signal)));
    thread->has_other_mask = thread->wants_yield = true;
    thread->state = RECORDED_ENTERING;
    TRY(tracee_interrupt(tracee));
    return tracee_resume(tracee, RESUME_RUN, signal);
}
