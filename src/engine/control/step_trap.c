#include "engine/control/step_trap.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/injection.h"
#include "kernel/proc_tasks.h"
#include "kernel/thread_status.h"

struct error *step_trap_look(struct step_trap *trap, const struct tracee *tracee)
{
    struct thread_status status;
    TRY(thread_status_read(tracee->tid, &status));
    trap->is_ignored = status.ignored_signals & signal_bit(SIGTRAP);
    trap->is_in_own_queue = status.own_signals & signal_bit(SIGTRAP);
    return NULL;
}

struct error *step_trap_unblock(struct step_trap *trap, const struct tracee *tracee, u64 address)
{
    u64 blocked;
    TRY(tracee_get_blocked(tracee, &blocked));
    trap->address = address;
    trap->is_unblocked = blocked & signal_bit(SIGTRAP);
    return trap->is_unblocked ? tracee_set_blocked(tracee, blocked & ~signal_bit(SIGTRAP)) : NULL;
}

struct error *step_trap_set_aside(struct step_trap *trap, struct tracee *tracee, bool *is_resumed)
{
    siginfo_t info;
    struct registers registers;
    *is_resumed = false;
    if (!trap->is_unblocked || tracee_owed_signal(tracee) != SIGTRAP)
        return NULL;
    TRY(tracee_get_siginfo(tracee, &info));
    if (info.si_code >= TRAP_BRKPT && info.si_code <= TRAP_HWBKPT)
        return NULL;
    TRY(tracee_get_registers(tracee, &registers));
    if (registers_pc(&registers) != trap->address)
        return NULL;
    bool is_own = info.si_code == SI_TKILL ||
                  (trap->is_in_own_queue && !trap->aside[QUEUE_OF_THREAD].si_signo);
    trap->aside[is_own ? QUEUE_OF_THREAD : QUEUE_OF_PROCESS] = info;
    *is_resumed = true;
    return tracee_resume(tracee, RESUME_STEP, 0);
}

/* Whether the thread has made the call, with the address of `data` as argument `at`. */
static bool make_call(struct tracee *tracee, const struct confinement *confinement,
                      struct system_call call, size_t at, struct bytes data)
{
    struct injection injection;
    if (!injection_is_possible(tracee) || tracee->stop.kind == STOP_EXITING ||
        error_discard(injection_begin(&injection, tracee, confinement, "")))
        return false;
    call.arguments[at] = injection.text;
    bool is_made = !error_discard(tracee_write(tracee, injection.text, data.data, data.size)) &&
                   !error_discard(injection_call(&injection, &call)) && !call.result;
    error_free(injection_end(&injection));
    return is_made;
}

/* Only the thread itself may name another sender. */
static void send_again(const siginfo_t *info, enum trap_queue queue, struct tracee *tracee,
                       const struct confinement *confinement)
{
    enum { KERNELS_PART = 48 };
    _Static_assert((int)KERNELS_PART <= INJECTION_TEXT_SIZE, "it is passed as the text");
    struct bytes data = {(const u8 *)info, KERNELS_PART};
    u64 pid = (u64)proc_inner_pid(tracee->pid), tid = (u64)proc_inner_pid(tracee->tid);
    struct system_call to_thread = {SYS_rt_tgsigqueueinfo, {pid, tid, SIGTRAP}, 0};
    struct system_call to_process = {SYS_rt_sigqueueinfo, {tid, SIGTRAP}, 0};
    if (queue == QUEUE_OF_THREAD && !make_call(tracee, confinement, to_thread, 3, data))
        tgkill(tracee->pid, tracee->tid, SIGTRAP);
    if (queue == QUEUE_OF_PROCESS && !make_call(tracee, confinement, to_process, 2, data))
        kill(tracee->pid, SIGTRAP);
}

static void ignore_again(struct tracee *tracee, const struct confinement *confinement)
{
    const u64 action[4] = {(uintptr_t)SIG_IGN};
    make_call(tracee, confinement,
              (struct system_call){SYS_rt_sigaction, {SIGTRAP, 0, 0, sizeof(u64)}, 0}, 1,
              (struct bytes){(const u8 *)action, sizeof action});
}

struct error *step_trap_restore(struct step_trap *trap, struct tracee *tracee,
                                const struct confinement *confinement)
{
    if (trap->is_ignored && tracee->stop.kind == STOP_SIGNAL)
        ignore_again(tracee, confinement);
    if (!trap->is_unblocked)
        return NULL;
    trap->is_unblocked = false;
    u64 blocked;
    TRY(tracee_get_blocked(tracee, &blocked));
    TRY(tracee_set_blocked(tracee, blocked | signal_bit(SIGTRAP)));
    for (enum trap_queue queue = 0; queue < TRAP_QUEUES; queue++) {
        if (trap->aside[queue].si_signo)
            send_again(&trap->aside[queue], queue, tracee, confinement);
        trap->aside[queue].si_signo = 0;
    }
    return NULL;
}
