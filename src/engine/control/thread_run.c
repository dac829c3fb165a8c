#include "engine/control/thread_run.h"

#include "engine/control/thread_entry.h"
#include "kernel/thread_status.h"

static struct error *park(struct thread *thread)
{
    thread_become(thread, THREAD_PARKED);
    return NULL;
}

static struct error *settle(struct thread *thread, enum thread_state state, int signal)
{
    thread_become(thread, state);
    TRY(tracee_interrupt(thread_tracee(thread)));
    return tracee_resume(thread_tracee(thread), RESUME_RUN, signal);
}

/* One instruction */

static struct error *read_instruction(struct thread *thread)
{
    struct placed_instruction *instruction = &thread->in_place.instruction;
    struct code_view *view = &thread->space->view;
    struct tracee *tracee = thread_tracee(thread);
    struct code_window window;
    u64 address = thread_pc(thread);
    if (thread_is_traced(thread)) {
        TRY(code_view_read(view, tracee, address, CODE_LIKELY, &window));
    } else {
        window.size = tracee_read(tracee, address, window.bytes, FORM_MAX_LENGTH);
        breakpoints_hide(&view->breakpoints, address, window.bytes, window.size);
    }
    *instruction =
        (struct placed_instruction){.address = address, .version = view->announcer.version};
    struct instruction_form *form = &instruction->form;
    if (!instruction_form_decode((struct bytes){window.bytes, window.size}, address, form))
        *form = (struct instruction_form){.branch = BRANCH_NONE};
    if (!thread_is_traced(thread) || !instruction_form_loads_address(form))
        return NULL;
    return code_view_probe_rseq(view, tracee->tid, form->operand, address);
}

static struct error *prepare_trap(struct thread *thread)
{
    struct step_trap *trap = &thread->in_place.trap;
    struct tracee *tracee = thread_tracee(thread);
    if (thread->state != THREAD_STEPPING) {
        TRY(step_trap_look(trap, tracee));
        /* Ignoring it again could discard the trap of another thread's step. */
        trap->is_ignored = trap->is_ignored && process_has_one_thread(tracee->pid);
    }
    if (thread->in_place.instruction.form.kind == FORM_INTERRUPT ||
        registers_step_themselves(&thread->registers))
        return NULL;
    return step_trap_unblock(trap, tracee, thread_pc(thread));
}

static struct error *run_in_place(struct thread *thread, enum step_reason reason)
{
    struct breakpoints *breakpoints = &thread->space->view.breakpoints;
    struct tracee *tracee = thread_tracee(thread);
    u64 address = thread_pc(thread);
    TRY(read_instruction(thread));
    const struct breakpoint *breakpoint = breakpoints_find(breakpoints, address);
    thread->in_place.lifted = breakpoint && breakpoint->is_planted ? address : 0;
    breakpoints_plant(breakpoints, tracee, address, address + 1, false);
    const struct instruction_form *form = &thread->in_place.instruction.form;
    if (instruction_form_is_system_call(form)) {
        /* The numbers of the 32-bit calls are not known here. */
        thread->in_place.call_number = form->kind == FORM_SYSCALL
                                           ? registers_next_call(&thread->registers).number
                                           : NO_SYSTEM_CALL;
        thread->call_reports = (struct call_reports){0};
        thread_become(thread, THREAD_IN_CALL);
        return watched_call_begin(&thread->call, tracee);
    }
    thread->in_place.reason = reason;
    TRY(prepare_trap(thread));
    thread_become(thread, THREAD_STEPPING);
    return tracee_resume(tracee, RESUME_STEP, 0);
}

/* Choosing */

static struct error *run_free(struct thread *thread)
{
    struct address_space *space = thread->space;
    if (space->has_unplanted && !space->free_guests) {
        breakpoints_plant(&space->view.breakpoints, thread_tracee(thread), 0, UINT64_MAX, true);
        space->has_unplanted = false;
    }
    thread_become(thread, THREAD_NATIVE);
    /* Its system calls can change the code that traced threads run. */
    bool stops_at_calls = space->traced || thread->tracing->reported_calls.has_any;
    return tracee_resume(thread_tracee(thread), stops_at_calls ? RESUME_TO_SYSCALL : RESUME_RUN, 0);
}

/* The kernel would abort it at every step. With no other thread in one, nothing can come between.
 */
static struct error *run_in_sequence(struct thread *thread)
{
    struct address_space *space = thread->space;
    if (space->in_sequence && space->in_sequence != thread)
        return park(thread);
    space->in_sequence = thread;
    TRY(rseq_disarm(thread_tracee(thread)));
    return run_in_place(thread, thread->public.backend == TRACE_STEP ? STEP_ASKED : STEP_SEQUENCE);
}

static struct error *run_in_cache(struct thread *thread)
{
    enum entry_outcome outcome;
    enum step_reason reason;
    TRY(thread_enter_cache(thread, &outcome, &reason));
    if (outcome == ENTRY_RETRY)
        return thread_go(thread);
    if (outcome == ENTRY_IN_PLACE)
        return run_in_place(thread, reason);
    thread_become(thread, outcome == ENTRY_PARKED ? THREAD_PARKED : THREAD_IN_CACHE);
    return NULL;
}

static struct error *run_traced(struct thread *thread)
{
    struct address_space *space = thread->space;
    if (thread->goal != GOAL_STEP && breakpoints_find(&space->view.breakpoints, thread_pc(thread)))
        return thread_report(thread, (struct tracing_event){.kind = TRACING_BREAKPOINT,
                                                            .address = thread_pc(thread)});
    if (rseq_sections_find(&space->view.sections, thread_pc(thread)))
        return run_in_sequence(thread);
    if (thread->public.backend == TRACE_STEP || thread->goal == GOAL_STEP)
        return run_in_place(thread, STEP_ASKED);
    if (thread->means == TRACE_STEP)
        return run_in_place(thread, STEP_SHADOW_STACK);
    if (registers_step_themselves(&thread->registers))
        return run_in_place(thread, STEP_TRAP_FLAG);
    return thread->detour == DETOUR_STEP ? run_in_place(thread, STEP_IMMOVABLE)
                                         : run_in_cache(thread);
}

struct error *thread_go(struct thread *thread)
{
    struct address_space *space = thread->space;
    struct tracee *tracee = thread_tracee(thread);
    if (space->in_sequence == thread &&
        !rseq_sections_find(&space->view.sections, thread_pc(thread)))
        space->in_sequence = NULL;
    if (thread->tracing->is_holding)
        return thread_hold(thread);
    if (thread->vfork_child) /* in its call it could not be stopped until the child lets go */
        return park(thread);
    if (thread->detour == DETOUR_SETTLE) {
        thread->detour = DETOUR_NONE;
        return settle(thread, THREAD_SETTLING, 0);
    }
    if (watched_call_is_on(&thread->call)) {
        thread_become(thread, THREAD_IN_CALL);
        return watched_call_resume(tracee, 0);
    }
    if (thread_is_traced(thread) && !registers_are_64_bit(&thread->registers)) {
        warnings_add(thread->tracing->options.warnings,
                     "thread %d runs 32-bit code, so its trace ends here", tracee->tid);
        thread->public.counts.is_partial = true;
        TRY(thread_set_backend(thread, TRACE_OFF, NULL));
    }
    if (thread_is_traced(thread) && !space->view.files.are_open && !space->refusal)
        space->refusal =
            tracee_unless_vanished(process_files_open(&space->view.files, tracee->tid));
    if (thread_is_traced(thread) && space->refusal &&
        (thread->public.backend != TRACE_STEP || error_number(space->refusal) == EACCES)) {
        thread_evict_others(thread);
        TRY(thread_give_up(thread));
    }
    thread->call_started_at = 0;
    if (thread_is_traced(thread))
        return run_traced(thread);
    return thread->goal == GOAL_STEP ? run_in_place(thread, STEP_ASKED) : run_free(thread);
}

struct error *thread_go_unnoticed(struct thread *thread)
{
    struct tracee *tracee = thread_tracee(thread);
    bool is_at_call = tracee->stop.kind == STOP_SYSCALL;
    if (watched_call_is_on(&thread->call) ||
        (is_at_call && !registers_will_restart(&thread->registers)))
        return thread_go(thread);
    /* A debugger has put an interrupted call back. The kernel restarts none from this kind of stop.
     */
    if (is_at_call)
        thread_take_detour(thread, DETOUR_SETTLE);
    thread->in_place.call_number = NO_SYSTEM_CALL;
    struct call_host host = thread_call_host(thread);
    TRY(watched_call_adopt(&thread->call, tracee, &host, thread->call_started_at,
                           &thread->registers));
    return thread_go(thread);
}

/* Signals */

static struct error *tell_fatal_fault(struct thread *thread, int signal)
{
    siginfo_t info;
    TRY(tracee_get_siginfo(thread_tracee(thread), &info));
    if (!thread_is_traced(thread) || info.si_signo != signal || signal == SIGTRAP ||
        !siginfo_is_fault(&info))
        return NULL;
    TRY(read_instruction(thread));
    const struct placed_instruction *instruction = &thread->in_place.instruction;
    return instruction->form.length ? thread_consult(thread, dies_at, instruction) : NULL;
}

struct error *thread_deliver(struct thread *thread, int signal)
{
    struct tracee *tracee = thread_tracee(thread);
    struct thread_status status;
    TRY(thread_status_read(tracee->tid, &status));
    enum signal_effect effect = signal ? thread_status_effect(&status, signal) : SIGNAL_IGNORED;
    tracee->stop.signal = 0;
    if (effect == SIGNAL_IGNORED && signal)
        address_space_disturb(thread->space);
    if (effect == SIGNAL_IGNORED)
        return thread_go_unnoticed(thread);
    if (effect == SIGNAL_STOPS)
        return settle(thread, THREAD_SETTLING, signal);
    if (watched_call_is_on(&thread->call))
        TRY(watched_call_suspend(&thread->call, tracee, &thread->registers));
    thread_take_detour(thread, DETOUR_NONE);
    thread->call_started_at = 0;
    if (effect == SIGNAL_KILLS) {
        TRY(thread_note_signal(thread, signal, false));
        thread->fatal_signal = signal;
        TRY(tell_fatal_fault(thread, signal));
    } else {
        TRY(thread_abort_sequence(thread));
        TRY(thread_note_signal(thread, signal, true));
    }
    return settle(thread, THREAD_TAKING_SIGNAL, signal);
}
