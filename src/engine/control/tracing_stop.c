/* Finds out what a thread did before it stopped, logs that, and decides what the stop means. */
#include "engine/cache/system_call.h"
#include "engine/control/tracing_state.h"
#include "kernel/thread_status.h"

enum { OPCODE_PUSHF = 0x9c };

static struct error *report(struct thread *thread, enum tracing_event_kind kind, u64 address)
{
    return thread_report(thread, (struct tracing_event){.kind = kind, .address = address});
}

/* After one whole instruction, or at a handler's first. */
static struct error *go_or_end_step(struct thread *thread)
{
    thread->must_step = false;
    return thread->wants_step ? report(thread, TRACING_STEPPED, 0) : thread_go(thread);
}

/* Stops that mean the same in every phase */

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
    struct space *space = thread->space;
    siginfo_t info;
    u64 address = thread->registers.rip - 1;
    TRY(tracee_get_siginfo(tracee, &info));
    const struct breakpoint *breakpoint = breakpoints_find(&space->view.breakpoints, address);
    if (info.si_code == SI_KERNEL && breakpoint && thread->phase == PHASE_FREE) {
        tracee->stop.signal = 0;
        thread->registers.rip = address;
        TRY(tracee_set_registers(tracee, &thread->registers));
        return report(thread, TRACING_BREAKPOINT, address);
    }
    if (info.si_code != TRAP_HWBKPT || !watchpoints_take_hit(&space->watchpoints, tracee, &address))
        return handle_signal(thread);
    tracee->stop.signal = 0;
    thread->must_step = is_mid_instruction; /* which will hit it again */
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
    if (stop->kind == STOP_GROUP && !thread->wants_hold) {
        thread->phase = PHASE_SETTLING;
        return tracee_resume(tracee, RESUME_LISTEN, 0);
    }
    thread->must_settle |= stop->kind == STOP_GROUP;
    return thread_go_unnoticed(thread);
}

/* In the cache */

struct error *thread_leave_cache(struct thread *thread, struct departure *departure)
{
    TRY(visit_end(&thread->visit, &thread->tracing->path_storage, departure));
    thread->registers = departure->registers;
    thread->must_step = departure->must_step;
    if (departure->drops_signal)
        thread_tracee(thread)->stop.signal = 0;
    return trace_log_path(&thread->log, &departure->path);
}

static struct error *stop_in_cache(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    if (tracee->stop.kind == STOP_SYSCALL && !thread->wants_hold && !thread->space->wants_flush) {
        bool is_resumed;
        if (!thread->visit.is_dismissed)
            pacing_note_setback(&thread->tracing->pacing);
        if (visit_is_asking(&thread->visit))
            TRY(thread_answer(thread));
        if (tracee->is_stopped)
            TRY(visit_continue(&thread->visit, &is_resumed));
        if (!tracee->is_stopped)
            return NULL;
    }
    struct departure departure;
    TRY(thread_leave_cache(thread, &departure));
    return handle_plain_stop(thread, departure.is_mid_instruction);
}

/* In a system call */

static void replant(struct thread *thread)
{
    u64 address = thread->instruction.address;
    if (thread->has_lifted)
        breakpoints_plant(&thread->space->view.breakpoints, thread_tracee(thread), address,
                          address + 1, true);
    thread->has_lifted = false;
}

static struct error *return_from_call(struct thread *thread)
{
    const struct registers *registers = &thread->registers;
    thread->is_in_call = false;
    if (thread->is_sigreturn && thread_is_traced(thread))
        TRY(trace_log_instruction(&thread->log, &thread->instruction, registers->rip));
    thread->is_sigreturn = false;
    if (thread->instruction.form.kind == FORM_INT_80) /* its numbers are not known here */
        code_view_forget(&thread->space->view, 0, UINT64_MAX);
    else
        system_call_note_effects(registers, &thread->space->view);
    if (registers->orig_rax == CALL_ARCH_PRCTL || thread->has_made_exec)
        thread_check_stack(thread);
    thread->space->free_guests -= thread->has_free_guest;
    thread->has_free_guest = false;
    if (!thread->has_made_exec)
        return go_or_end_step(thread);
    thread->has_made_exec = false;
    return report(thread, TRACING_EXEC, 0);
}

static struct error *advance_call(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool had_entered = thread->call.has_entered, has_returned;
    TRY(watched_call_advance(&thread->call, tracee, &thread->registers, &has_returned));
    if (has_returned)
        return return_from_call(thread);
    if (thread->call.has_entered && !had_entered) {
        replant(thread);
        if (thread_is_traced(thread) && !thread->is_sigreturn)
            TRY(trace_log_kernel_entry(&thread->log, &thread->instruction));
    }
    if (thread->wants_hold) /* this stop took the place of the one asked for */
        TRY(tracee_interrupt(tracee));
    return watched_call_resume(tracee, 0);
}

static struct error *stop_in_call(struct thread *thread)
{
    if (thread_tracee(thread)->stop.kind == STOP_SYSCALL)
        return advance_call(thread);
    replant(thread);
    thread->is_in_call = thread->call.has_entered;
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    return handle_plain_stop(thread, false);
}

/* After a step */

static struct error *hide_trap_flag(const struct thread *thread)
{
    const struct instruction_form *form = &thread->instruction.form;
    u64 address = thread->registers.rsp + 1;
    u8 flags;
    if (form->map || form->opcode != OPCODE_PUSHF ||
        tracee_read(thread_tracee(thread), address, &flags, 1) != 1)
        return NULL;
    flags &= ~(TRAP_FLAG >> 8);
    return tracee_write(thread_tracee(thread), address, &flags, 1);
}

static struct error *log_step(struct thread *thread)
{
    const struct logged_instruction *instruction = &thread->instruction;
    bool repeats = instruction->form.has_repeat && instruction->form.branch == BRANCH_NONE &&
                   thread->registers.rip == instruction->address;
    if (!thread_is_traced(thread) || repeats)
        return NULL;
    if (!instruction->form.length) {
        warnings_add(thread->tracing->options.warnings,
                     "the instruction at %#" PRIx64 " cannot be read, so the trace has a gap there",
                     instruction->address);
        return trace_log_flush(&thread->log);
    }
    thread->public.counts.stepped++;
    if (instruction->form.kind == FORM_INTERRUPT)
        return trace_log_kernel_entry(&thread->log, instruction);
    return trace_log_instruction(&thread->log, instruction, thread->registers.rip);
}

static struct error *complete_step(struct thread *thread, bool steps_itself)
{
    struct tracee *tracee = thread_tracee(thread);
    u64 address;
    TRY(log_step(thread));
    if (steps_itself)
        return handle_signal(thread);
    tracee->stop.signal = 0;
    TRY(hide_trap_flag(thread));
    if (!watchpoints_take_hit(&thread->space->watchpoints, tracee, &address))
        return go_or_end_step(thread);
    thread->must_step = false;
    return report(thread, TRACING_WATCHPOINT, address);
}

static struct error *stop_after_step(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool steps_itself = thread->registers.eflags & TRAP_FLAG;
    replant(thread);
    if (thread->blocked)
        TRY(tracee_set_blocked(tracee, thread->blocked));
    thread->blocked = 0;
    TRY(tracee_get_registers(tracee, &thread->registers));
    siginfo_t info = {0};
    if (tracee->stop.kind == STOP_SIGNAL && tracee->stop.signal == SIGTRAP)
        TRY(tracee_get_siginfo(tracee, &info));
    bool has_moved = thread->registers.rip != thread->instruction.address;
    if (thread->instruction.form.kind == FORM_INTERRUPT && has_moved) {
        TRY(log_step(thread));
        return handle_signal(thread);
    }
    if (info.si_code == TRAP_TRACE || info.si_code == TRAP_HWBKPT)
        return complete_step(thread, steps_itself);
    if (info.si_code == TRAP_BRKPT) /* only the end of the call that it had been stopped in */
        tracee->stop.signal = 0;
    return handle_plain_stop(thread, false);
}

/* The rest */

static struct error *stop_after_settling(struct thread *thread)
{
    struct registers before = thread->registers;
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    bool is_in_handler = thread->is_taking_signal && thread->registers.rsp != before.rsp;
    thread->is_taking_signal = false;
    thread->fatal_signal = 0;
    if (is_in_handler && thread_is_traced(thread))
        TRY(trace_log_signal(&thread->log, before.rip, thread->registers.rip));
    if (is_in_handler && thread_tracee(thread)->stop.kind == STOP_INTERRUPTED)
        return go_or_end_step(thread);
    return handle_plain_stop(thread, false);
}

static struct error *stop_while_free(struct thread *thread)
{
    if (thread_tracee(thread)->stop.kind == STOP_SYSCALL) {
        bool is_entering;
        TRY(tracee_is_entering(thread_tracee(thread), &is_entering));
        if (is_entering) {
            thread_note_call(thread, false);
            thread->phase = PHASE_IN_CALL;
            return advance_call(thread);
        }
    }
    TRY(tracee_get_registers(thread_tracee(thread), &thread->registers));
    return handle_plain_stop(thread, false);
}

struct error *thread_handle_stop(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    enum stop_kind kind = tracee->stop.kind;
    /* A stop from outside overtakes a trap or a fault, which must be seen where it happened. */
    if ((kind == STOP_INTERRUPTED || kind == STOP_GROUP) && thread->phase != PHASE_SETTLING &&
        thread->phase != PHASE_IN_CALL && tracee_has_fault_pending(tracee)) {
        thread->must_settle |= kind == STOP_GROUP;
        return tracee_resume(tracee, RESUME_RUN, 0);
    }
    switch (thread->phase) {
    case PHASE_IN_CACHE:
        return stop_in_cache(thread);
    case PHASE_IN_CALL:
        return stop_in_call(thread);
    case PHASE_STEPPING:
        return stop_after_step(thread);
    case PHASE_SETTLING:
        return stop_after_settling(thread);
    default:
        return stop_while_free(thread);
    }
}
