#include "engine/control/thread_stop.h"

#include <sched.h>

#include "base/clock.h"
#include "engine/cache/x86/processor.h"
#include "engine/control/call_clock.h"
#include "engine/control/thread_run.h"
#include "kernel/thread_status.h"
#include "kernel/trap.h"

static struct error *report(struct thread *thread, enum tracing_event_kind kind, u64 address)
{
    return thread_report(thread, (struct tracing_event){.kind = kind, .address = address});
}

/* After one whole instruction, or at a handler's first. */
static struct error *go_or_end_step(struct thread *thread)
{
    thread_take_detour(thread, DETOUR_NONE);
    return thread->goal == GOAL_STEP ? report(thread, TRACING_STEPPED, 0) : thread_go(thread);
}

/* Stops that mean the same in every state */

static struct error *handle_signal(struct thread *thread)
{
    int signal = thread_tracee(thread)->stop.signal;
    if (signal == thread->sent_signal)
        thread->sent_signal = 0;
    else if (thread->tracing->reported_signals & signal_bit(signal))
        return thread_report(thread,
                             (struct tracing_event){.kind = TRACING_SIGNAL, .signal = signal});
    return thread_deliver(thread, signal);
}

static struct error *handle_trap(struct thread *thread, bool is_mid_instruction)
{
    struct tracee *tracee = thread_tracee(thread);
    struct address_space *space = thread->space;
    siginfo_t info;
    u64 address = trap_address(&thread->registers);
    TRY(tracee_get_siginfo(tracee, &info));
    const struct breakpoint *breakpoint = breakpoints_find(&space->view.breakpoints, address);
    if (info.si_code == SI_KERNEL && breakpoint && thread->state == THREAD_NATIVE) {
        tracee->stop.signal = 0;
        registers_set_pc(&thread->registers, address);
        TRY(tracee_set_registers(tracee, &thread->registers));
        return report(thread, TRACING_BREAKPOINT, address);
    }
    if (info.si_code != TRAP_HWBKPT || !watchpoints_take_hit(&space->watchpoints, tracee, &address))
        return handle_signal(thread);
    tracee->stop.signal = 0;
    /* The step will hit it again. */
    thread_take_detour(thread, is_mid_instruction ? DETOUR_STEP : DETOUR_NONE);
    return is_mid_instruction ? thread_go(thread) : report(thread, TRACING_WATCHPOINT, address);
}

static struct error *handle_plain_stop(struct thread *thread, bool is_mid_instruction)
{
    struct tracee *tracee = thread_tracee(thread);
    const struct tracee_stop *stop = &tracee->stop;
    if (stop->kind == STOP_SIGNAL && stop->signal == SIGTRAP)
        return handle_trap(thread, is_mid_instruction);
    if (stop->kind == STOP_SIGNAL && stop->signal)
        return handle_signal(thread);
    if (stop->kind == STOP_GROUP && !thread->tracing->is_holding) {
        thread_become(thread, THREAD_SETTLING);
        return tracee_resume(tracee, RESUME_LISTEN, 0);
    }
    if (stop->kind == STOP_GROUP)
        thread_take_detour(thread, DETOUR_SETTLE);
    return thread_go_unnoticed(thread);
}

/* In the cache */

/* A call that may have been cut short is put back in the registers, as after a stop inside it. */
static struct error *take_last_call(struct thread *thread, const struct system_call *call)
{
    struct tracee *tracee = thread_tracee(thread);
    address_space_note_call(thread->space, tracee, call);
    thread->call_started_at = call_clock_read(thread);
    if (registers_call(&thread->registers).number != NO_SYSTEM_CALL ||
        !thread_doubts_call(thread, call))
        return NULL;
    registers_set_call(&thread->registers, call);
    return tracee_set_registers(tracee, &thread->registers);
}

static struct error *leave_cache(struct thread *thread, struct departure *departure)
{
    TRY(visit_end(&thread->visit, &thread->tracing->path_storage, departure));
    thread->registers = departure->registers;
    thread->in_place.instruction.form.kind = FORM_SYSCALL;
    thread_take_detour(thread, departure->must_step ? DETOUR_STEP : DETOUR_NONE);
    TRY(thread_consult(thread, ran_in_cache, &departure->path));
    thread_pass_time(thread, clock_now(), call_clock_wait_start(thread, departure->call.number));
    return departure->call.number == NO_SYSTEM_CALL ? NULL
                                                    : take_last_call(thread, &departure->call);
}

struct error *thread_leave_cache(struct thread *thread)
{
    struct departure departure;
    return leave_cache(thread, &departure);
}

static struct error *stop_in_cache(struct thread *thread)
{
    struct departure departure;
    TRY(leave_cache(thread, &departure));
    return handle_plain_stop(thread, departure.is_mid_instruction);
}

/* In a system call */

static void replant(struct thread *thread)
{
    u64 address = thread->in_place.lifted;
    if (address)
        breakpoints_plant(&thread->space->view.breakpoints, thread_tracee(thread), address,
                          address + 1, true);
    thread->in_place.lifted = 0;
}

static struct error *enter_call(void *context)
{
    struct thread *thread = context;
    replant(thread);
    if (!thread_is_traced(thread) || thread->in_place.call_number == CALL_RT_SIGRETURN)
        return NULL;
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    thread_pass_time(thread, clock_now(), 0);
    return thread_consult(thread, enters_call, &thread->in_place.instruction);
}

static struct error *go_or_report_return(struct thread *thread)
{
    struct call_reports *reports = &thread->call_reports;
    bool ends_vfork = reports->has_told_vfork;
    *reports =
        (struct call_reports){.number = reports->number, .owes_return = reports->has_told_entry};
    if (thread->state == THREAD_IN_EXEC || ends_vfork)
        return report(thread, ends_vfork ? TRACING_VFORK_DONE : TRACING_EXEC, 0);
    if (thread_owes_return(thread)) {
        thread_take_detour(thread, DETOUR_NONE);
        return thread_report_return(thread);
    }
    reports->owes_return = false;
    return go_or_end_step(thread);
}

static struct error *return_from_call(struct thread *thread)
{
    struct in_place *in_place = &thread->in_place;
    struct system_call call = registers_call(&thread->registers);
    if (in_place->instruction.form.kind == FORM_INT_80)
        code_view_forget(&thread->space->view, 0, UINT64_MAX);
    else
        address_space_note_call(thread->space, thread_tracee(thread), &call);
    if (thread_is_traced(thread) && call.result > 0 &&
        (thread_clone_flags(thread) & CLONE_UNTRACED))
        thread_note_loss(
            thread, "the program has made a thread that cannot be traced, which runs natively");
    if (confinement_is_changed_by(&call)) {
        TRY(confinement_note_call(&thread->space->confinement, thread_tracee(thread), &call));
        if (thread->space->cache)
            cache_review_calls(thread->space->cache);
    }
    if (thread->space->sole_user == thread)
        thread->space->sole_user = NULL;
    if (in_place->call_number == CALL_RT_SIGRETURN)
        TRY(thread_consult(thread, ran_in_place, &in_place->instruction, thread_pc(thread)));
    else
        thread_pass_time(thread, clock_now(), WAITED_AT_ONCE);
    if (call.number == CALL_ARCH_PRCTL || thread->state == THREAD_IN_EXEC)
        thread_check_stack(thread);
    thread->space->free_guests -= in_place->free_guests;
    in_place->free_guests = 0;
    return go_or_report_return(thread);
}

/* Holds the thread if this stop is the first entry of a call that the caller wants to hear of. */
static struct error *report_entry(struct thread *thread)
{
    const struct call_set *wanted = &thread->tracing->reported_calls;
    if (!wanted->has_any || thread->call.stage == STAGE_INSIDE ||
        thread->call_reports.has_told_entry || thread->call.transfer.stub)
        return NULL;
    bool is_entering;
    TRY(tracee_is_entering(thread_tracee(thread), &is_entering));
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    u64 number = registers_call(&thread->registers).number;
    if (!is_entering || !call_set_has(wanted, number))
        return NULL;
    if (thread->call.stage == STAGE_BEFORE)
        TRY(enter_call(thread));
    watched_call_join(&thread->call, true);
    thread->call_reports = (struct call_reports){.number = number, .has_told_entry = true};
    return thread_report(thread,
                         (struct tracing_event){.kind = TRACING_CALL_ENTRY, .call = number});
}

static struct error *stop_in_call(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    if (tracee->stop.kind == STOP_SYSCALL) {
        TRY(report_entry(thread));
        if (thread->state == THREAD_HELD)
            return NULL;
        struct call_host host = thread_call_host(thread);
        host.entered = enter_call;
        TRY(watched_call_take_stop(&thread->call, tracee, &host, &thread->registers));
        return watched_call_is_on(&thread->call) ? NULL : return_from_call(thread);
    }
    replant(thread);
    TRY(tracee_get_registers(tracee, &thread->registers));
    /* Syscall user dispatch turns a call into a signal before it is entered. */
    if (thread->call.stage == STAGE_BEFORE &&
        thread_pc(thread) != thread->in_place.instruction.address)
        TRY(enter_call(thread));
    watched_call_drop_unless_made(&thread->call);
    return handle_plain_stop(thread, false);
}

/* After a step */

static struct error *tell_step(struct thread *thread)
{
    const struct placed_instruction *instruction = &thread->in_place.instruction;
    bool repeats = instruction->form.has_repeat && instruction->form.branch == BRANCH_NONE &&
                   thread_pc(thread) == instruction->address;
    if (!thread_is_traced(thread) || repeats)
        return NULL;
    if (!instruction->form.length) {
        warnings_add(thread->tracing->options.warnings,
                     "the instruction at %#" PRIx64 " cannot be read, so the trace has a gap there",
                     instruction->address);
        thread->public.counts.is_partial = true;
        return thread_consult(thread, flush);
    }
    thread->public.counts.stepped++;
    thread_pass_time(thread, clock_now(), 0);
    shortfalls_note_step(&thread->tracing->shortfalls, thread->in_place.reason,
                         thread->tracing->options.warnings);
    return thread_consult(thread, ran_in_place, instruction, thread_pc(thread));
}

static struct error *restore_trap(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool was_signalled = tracee->stop.kind == STOP_SIGNAL;
    TRY(step_trap_restore(&thread->in_place.trap, tracee, &thread->space->confinement));
    /* Job control has come between, so it is to stop again as soon as it is resumed. */
    return was_signalled && tracee->stop.kind == STOP_GROUP ? tracee_interrupt(tracee) : NULL;
}

static struct error *complete_step(struct thread *thread, bool steps_itself)
{
    struct tracee *tracee = thread_tracee(thread);
    u64 address;
    TRY(tell_step(thread));
    if (steps_itself)
        return handle_signal(thread);
    tracee->stop.signal = 0;
    TRY(processor_hide_step(tracee, &thread->in_place.instruction.form, &thread->registers));
    TRY(restore_trap(thread));
    if (!watchpoints_take_hit(&thread->space->watchpoints, tracee, &address))
        return go_or_end_step(thread);
    thread_take_detour(thread, DETOUR_NONE);
    return report(thread, TRACING_WATCHPOINT, address);
}

static struct error *stop_after_step(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool steps_itself = registers_step_themselves(&thread->registers);
    bool is_resumed;
    TRY(step_trap_set_aside(&thread->in_place.trap, tracee, &is_resumed));
    if (is_resumed)
        return NULL;
    replant(thread);
    TRY(tracee_get_registers(tracee, &thread->registers));
    siginfo_t info = {0};
    if (tracee->stop.kind == STOP_SIGNAL && tracee->stop.signal == SIGTRAP)
        TRY(tracee_get_siginfo(tracee, &info));
    bool has_moved = thread_pc(thread) != thread->in_place.instruction.address;
    if (thread->in_place.instruction.form.kind == FORM_INTERRUPT && has_moved) {
        TRY(tell_step(thread));
        return handle_signal(thread);
    }
    if (info.si_code == TRAP_TRACE || info.si_code == TRAP_HWBKPT)
        return complete_step(thread, steps_itself);
    if (info.si_code == TRAP_BRKPT) /* only the end of the call that it had been stopped in */
        tracee->stop.signal = 0;
    TRY(restore_trap(thread));
    return handle_plain_stop(thread, false);
}

/* The rest */

static struct error *stop_after_settling(struct thread *thread)
{
    struct registers before = thread->registers;
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    bool is_in_handler = thread->state == THREAD_TAKING_SIGNAL && !thread->fatal_signal &&
                         registers_sp(&thread->registers) != registers_sp(&before);
    thread->fatal_signal = 0;
    if (is_in_handler)
        TRY(thread_consult(thread, enters_handler, registers_pc(&before), thread_pc(thread)));
    if (is_in_handler && thread_tracee(thread)->stop.kind == STOP_INTERRUPTED)
        return go_or_end_step(thread);
    return handle_plain_stop(thread, false);
}

static struct error *stop_while_native(struct thread *thread)
{
    if (thread_tracee(thread)->stop.kind == STOP_SYSCALL) {
        bool is_entering;
        TRY(tracee_is_entering(thread_tracee(thread), &is_entering));
        if (is_entering) {
            thread_note_call(thread, false);
            thread_become(thread, THREAD_IN_CALL);
            return stop_in_call(thread);
        }
    }
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    return handle_plain_stop(thread, false);
}

struct error *thread_handle_stop(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool runs_code = thread->state >= THREAD_NATIVE && thread->state <= THREAD_STEPPING;
    if (runs_code && tracee_has_fault_pending(tracee)) {
        if (tracee->stop.kind == STOP_GROUP)
            thread_take_detour(thread, DETOUR_SETTLE);
        return tracee_resume(tracee, RESUME_RUN, 0);
    }
    switch (thread->state) {
    case THREAD_IN_CACHE:
        return stop_in_cache(thread);
    case THREAD_IN_CALL:
    case THREAD_IN_EXEC:
        return stop_in_call(thread);
    case THREAD_STEPPING:
        return stop_after_step(thread);
    case THREAD_SETTLING:
    case THREAD_TAKING_SIGNAL:
        return stop_after_settling(thread);
    default:
        return stop_while_native(thread);
    }
}
