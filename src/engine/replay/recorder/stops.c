#include "engine/replay/recorder/stops.h"

#include "engine/cache/x86/processor.h"
#include "engine/replay/recorded/errands.h"
#include "engine/replay/recorded/layout.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/overview.h"
#include "engine/replay/recorded/storms.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/calls.h"
#include "engine/replay/recorder/life.h"
#include "engine/replay/recorder/mending.h"
#include "engine/replay/recorder/run.h"
#include "engine/replay/recorder/stray_signal.h"
#include "kernel/proc_tasks.h"
#include "kernel/thread_status.h"

/* The thread has run its `met`, and `logged` holds its registers from before. */
static struct error *log_instruction(struct recorded_thread *thread)
{
    enum form_chance chance = thread->met.chance;
    struct memory_range stored = machine_stored(&thread->met, &thread->logged);
    TRY(log_arrival(thread));
    if (chance == CHANCE_NONE || chance == CHANCE_X87_STORE)
        log_item(thread->recorder, (struct item){.kind = ITEM_STEP});
    TRY(log_memory(thread->recorder, thread->space, ITEM_MEMORY, stored, NULL));
    thread->ticks_left -= MIN(thread->ticks_left, TICKS_OF_A_STOP);
    return log_registers(thread);
}

/* A call to what is no address faults, but may have stored its return address. */
static struct error *log_push(struct recorded_thread *thread)
{
    struct memory_range pushed = {registers_sp(&thread->registers) - sizeof(u64), sizeof(u64)};
    TRY(log_arrival(thread));
    return log_memory(thread->recorder, thread->space, ITEM_MEMORY, pushed, NULL);
}

static struct error *leave_cache(struct recorded_thread *thread)
{
    struct visit *visit = &thread->space->visit;
    struct departure departure;
    TRY(visit_end(visit, &thread->recorder->path_storage, &departure));
    thread->state = RECORDED_READY;
    thread->registers = departure.registers;
    thread->clock = visit->clock;
    thread->ticks_left = visit->ticks_left;
    thread->must_step = departure.must_step;
    if (visit->runs_one)
        return recorded_pc(thread) != registers_pc(&thread->logged) ? log_instruction(thread)
                                                                    : NULL;
    thread->has_run = true;
    if (departure.has_pushed) /* which a replay stops short of */
        TRY(log_push(thread));
    return departure.call.number != NO_SYSTEM_CALL ? calls_finish_unlogged(thread, &departure.call)
                                                   : NULL;
}

static struct error *end_step(struct recorded_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    struct registers before = thread->registers;
    siginfo_t info = {0};
    thread->state = RECORDED_READY;
    TRY(tracee_get_registers(tracee, &thread->registers));
    if (tracee->stop.kind == STOP_SIGNAL)
        TRY(tracee_get_siginfo(tracee, &info));
    bool has_stepped = info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE;
    if (has_stepped && !registers_step_themselves(&before)) {
        tracee->stop.signal = 0;
        TRY(processor_hide_step(tracee, &thread->met.form, &thread->registers));
    }
    errand_find_room(thread);
    TRY(step_trap_restore(&thread->trap, tracee, &thread->space->confinement));
    if (!has_stepped)
        return info.si_code == SI_KERNEL && thread->met.form.branch == BRANCH_INDIRECT_CALL
                   ? log_push(thread)
                   : NULL;
    if (thread->is_step_logged)
        return log_instruction(thread);
    thread->clock += instruction_form_ticks(&thread->met.form, registers_pc(&before));
    thread->has_run = true;
    return NULL;
}

static struct error *log_handler(struct recorded_thread *thread)
{
    u64 stack = registers_sp(&thread->registers);
    thread->state = RECORDED_READY;
    TRY(tracee_get_registers(thread->tracee, &thread->registers));
    TRY(log_registers(thread));
    if (registers_sp(&thread->registers) == stack) /* part of a frame may have been written */
        return thread->awaits_handler
                   ? layout_log(thread, (struct memory_range){0, UINT64_MAX}, DOUBT_OF_WRITES)
                   : NULL;
    TRY(log_vectors(thread));
    return log_memory(thread->recorder, thread->space, ITEM_MEMORY,
                      machine_signal_frame(recorded_files(thread->space), &thread->registers),
                      NULL);
}

/* A fault kills the first process of a namespace only if it is not traced. */
static bool would_survive(const struct recorded_thread *thread)
{
    i64 pid = 0;
    return proc_status_number(thread->tracee->pid, "NSpid", &pid) && pid == 1;
}

static struct error *let_fault_again(struct recorded_thread *thread, int signal)
{
    if (signal == SIGTRAP && thread->met.form.kind == FORM_INTERRUPT) {
        registers_set_pc(&thread->registers, recorded_pc(thread) - thread->met.form.length);
        TRY(recorded_set_registers(thread));
    }
    return life_let_die(thread, signal);
}

static struct error *take_signal(struct recorded_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    struct thread_status status;
    int signal = tracee->stop.signal;
    TRY(thread_status_read(tracee->tid, &status));
    enum signal_effect effect = thread_status_effect(&status, signal);
    tracee->stop.signal = 0;
    thread->must_step = false;
    if (effect == SIGNAL_IGNORED)
        return run_on(thread);
    siginfo_t info;
    TRY(tracee_get_siginfo(tracee, &info));
    if (effect == SIGNAL_HANDLED && stray_signal_is_one(thread, &info))
        return stray_signal_put_back(thread, signal);
    if (effect != SIGNAL_STOPS || thread->call.has_rest)
        TRY(mending_settle(thread));
    TRY(log_registers(thread));
    bool is_fault = siginfo_is_fault(&info);
    u64 flags = (is_fault ? SIGNAL_IS_FAULT : 0) | (effect == SIGNAL_KILLS ? SIGNAL_IS_FATAL : 0);
    log_item(thread->recorder,
             (struct item){ITEM_SIGNAL,
                           .signal = {(u64)signal, (u32)info.si_code,
                                      is_fault ? (uintptr_t)info.si_addr : 0, .flags = flags}});
    const struct recorder_options *options = &thread->recorder->options;
    if (options->gate)
        options->gate(options->context);
    else
        TRY(overview_offer_shortcut(thread, signal, flags));
    if (effect == SIGNAL_KILLS)
        TRY(calls_log_sums(thread));
    if (effect == SIGNAL_KILLS && is_fault && would_survive(thread))
        return let_fault_again(thread, signal);
    thread->awaits_handler = effect == SIGNAL_HANDLED;
    if (thread->awaits_handler)
        storm_note_signal(thread, &info);
    /* This stops it again before any instruction, with the handler's frame in place. */
    thread->state = RECORDED_SIGNALLED;
    TRY(tracee_interrupt(tracee));
    return tracee_resume(tracee, RESUME_RUN, signal);
}

/* Leaves it ready, with its own registers, unless it is in a call. */
static struct error *come_to_rest(struct recorded_thread *thread)
{
    switch (thread->state) {
    case RECORDED_IN_CACHE:
        return visit_is_on(&thread->space->visit) ? leave_cache(thread) : NULL;
    case RECORDED_STEPPING:
        return end_step(thread);
    case RECORDED_SIGNALLED:
        return log_handler(thread);
    case RECORDED_ENTERING:
        thread->state = RECORDED_READY;
        return tracee_get_registers(thread->tracee, &thread->registers);
    case RECORDED_LISTENING:
        thread->state = RECORDED_READY;
        return turn_request(thread);
    default:
        return NULL;
    }
}

static struct error *take_call_stop(struct recorded_thread *thread)
{
    if (thread->state == RECORDED_ENTERING)
        return calls_enter(thread);
    TRY(tracee_get_registers(thread->tracee, &thread->registers));
    thread->state = RECORDED_RETURNED;
    return recorded_holds_turn(thread) ? run_on(thread) : turn_request(thread);
}

static struct error *take_stop(struct recorded_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    bool is_resumed;
    TRY(step_trap_set_aside(&thread->trap, tracee, &is_resumed));
    if (is_resumed)
        return NULL;
    if (thread->has_other_mask)
        TRY(tracee_set_blocked(tracee, thread->blocked));
    thread->has_other_mask = false;
    if (tracee->stop.kind == STOP_EXITING) {
        if (thread->space)
            TRY(come_to_rest(thread));
        return life_exit(thread);
    }
    if (!thread->space) /* the command, before its exec */
        return tracee_resume(tracee, tracee->stop.kind == STOP_GROUP ? RESUME_LISTEN : RESUME_RUN,
                             tracee->stop.kind == STOP_SIGNAL ? tracee->stop.signal : 0);
    if (tracee->stop.kind == STOP_SYSCALL)
        return take_call_stop(thread);
    bool may_have_faulted =
        thread->state == RECORDED_STEPPING ||
        (thread->state == RECORDED_IN_CACHE && !thread->space->visit.is_dismissed);
    if (may_have_faulted && tracee_has_fault_pending(tracee))
        return tracee_resume(tracee, RESUME_RUN, 0);
    TRY(come_to_rest(thread));
    return tracee->stop.kind == STOP_SIGNAL && tracee->stop.signal ? take_signal(thread)
                                                                   : run_on(thread);
}

struct error *stops_survive(struct recorder *recorder, pid_t tid, struct error *error)
{
    if (!error)
        return NULL;
    const struct tracee *tracee = tracer_find(&recorder->tracer, tid);
    struct thread_status status;
    bool is_killed = tracee_vanished(error) || error_discard(thread_status_read(tid, &status)) ||
                     status.state == 'Z' || (status.waiting_signals & signal_bit(SIGKILL));
    if (!is_killed)
        return error;
    error_free(error);
    struct recorded_thread *thread = tracee ? tracee->data : NULL;
    if (thread && thread->state <= RECORDED_EXITING) /* it keeps the turn, for its last stop */
        thread->state = RECORDED_ENTERING;
    if (thread && tracee->is_stopped && tracee->stop.kind == STOP_EXITING)
        error_free(tracee_resume(thread->tracee, RESUME_RUN, 0));
    return NULL;
}

struct error *stops_take(struct recorder *recorder, const struct tracer_event *event)
{
    struct tracee *tracee = event->tracee;
    struct recorded_thread *thread = tracee->data;
    recorder->summary.stops++;
    if (event->replaced && event->replaced->data)
        TRY(life_forget(event->replaced->data, FATE_EXITED, 0));
    if (!thread)
        TRY(life_add_thread(recorder, tracee, &thread));
    switch (tracee->stop.kind) {
    case STOP_GONE:
        if (tracee->tid == recorder->command) {
            recorder->summary.has_command_ended = true;
            recorder->summary.status = tracee->stop.status;
        }
        return life_forget(thread, FATE_EXITED, tracee->stop.status);
    case STOP_SPAWNED:
        return life_spawn(thread, event->child);
    case STOP_EXEC:
        return life_replace_program(thread);
    default:
        return take_stop(thread);
    }
}
