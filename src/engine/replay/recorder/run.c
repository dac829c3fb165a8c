#include "engine/replay/recorder/run.h"

#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/storms.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/calls.h"
#include "engine/replay/recorder/life.h"
#include "engine/replay/recorder/mending.h"
#include "engine/replay/recorder/parting.h"

/* How much of a run is lost at most if perfloom is killed. */
enum { MOST_UNLOGGED_TICKS = 8000000, PAUSES_OF_A_SPIN = 200 };

/* A whole run will need much of what is guessed, and on a busy machine each question is dear. */
static struct visit_terms terms_for(const struct recorded_thread *thread)
{
    enum { FAR_AHEAD = 64 };
    const struct pacing *pacing = &thread->recorder->pacing;
    struct visit_terms terms = pacing_terms(pacing, LOG_ROOM);
    terms.ahead = pacing->is_polling ? terms.ahead : FAR_AHEAD;
    return terms;
}

static void wind_visit(struct recorded_thread *thread)
{
    struct visit *visit = &thread->space->visit;
    visit->clock = thread->clock;
    visit->ticks_left = thread->ticks_left;
    visit->pauses = recorded_is_alone(thread->space) ? UINT64_MAX : PAUSES_OF_A_SPIN;
}

struct error *run_answer(struct recorded_thread *thread)
{
    struct visit *visit = &thread->space->visit;
    TRY(visit_hear(visit));
    thread->clock = visit->clock;
    thread->ticks_left = visit->ticks_left;
    bool is_spent = !thread->ticks_left, is_wanted = turn_is_wanted(thread);
    thread->wants_yield |= !visit->context->pauses_left && is_wanted;
    if (visit->runs_one || visit->context->question == QUESTION_CALL || thread->wants_yield ||
        (is_spent &&
         (is_wanted || thread->storm.is_held_off || thread->recorder->options.is_chaotic ||
          thread->clock - thread->logged_clock >= MOST_UNLOGGED_TICKS))) {
        visit_dismiss(visit);
        return NULL;
    }
    if (is_spent)
        turn_wind(thread);
    wind_visit(thread);
    struct visit_terms terms = terms_for(thread);
    return visit_answer(visit, &terms);
}

/* For a thread that is stopped by job control, or has been made so. */
static struct error *run_listen(struct recorded_thread *thread)
{
    TRY(log_registers(thread));
    if (thread->recorder->is_leaving)
        return NULL;
    TRY(tracee_get_xstate(thread->tracee, &thread->vectors));
    thread->state = RECORDED_LISTENING;
    TRY(turn_give_up(thread));
    return tracee_resume(thread->tracee, RESUME_LISTEN, 0);
}

static struct error *step(struct recorded_thread *thread, bool is_logged)
{
    struct tracee *tracee = thread->tracee;
    if (is_logged)
        TRY(log_registers(thread));
    thread->is_step_logged = is_logged;
    thread->must_step = false;
    TRY(step_trap_look(&thread->trap, tracee));
    if (thread->met.form.kind != FORM_INTERRUPT && !registers_step_themselves(&thread->registers))
        TRY(step_trap_unblock(&thread->trap, tracee, recorded_pc(thread)));
    thread->state = RECORDED_STEPPING;
    return tracee_resume(tracee, RESUME_STEP, 0);
}

static struct error *enter_cache(struct recorded_thread *thread, bool runs_one)
{
    struct recorded_space *space = thread->space;
    bool is_new = !space->cache;
    struct error *error = space_ready_cache(thread);
    if (error && !tracee_vanished(error)) {
        TRY(log_registers(thread));
        thread->refusal = error;
        return NULL;
    }
    TRY(error);
    if (is_new && thread->tracee->stop.kind == STOP_GROUP)
        return run_listen(thread);
    if (runs_one ||
        (!thread->has_run && machine_sum(&thread->logged) != machine_sum(&thread->registers)))
        TRY(log_registers(thread));
    struct visit_terms terms = terms_for(thread);
    enum obstacle obstacle;
    wind_visit(thread);
    space->visit.runs_one = runs_one;
    thread->is_disturbed = false;
    TRY(storm_hold_off(thread));
    thread->state = RECORDED_IN_CACHE;
    TRY(visit_begin(&space->visit, space->cache, thread->tracee, &thread->registers, &terms,
                    &obstacle));
    if (!obstacle)
        return NULL;
    thread->state = RECORDED_READY;
    if (obstacle != OBSTACLE_FULL)
        return step(thread, true);
    TRY(log_arrival(thread));
    visit_close(&space->visit);
    return cache_flush(space->cache);
}

static struct error *run_instruction(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    const struct met_instruction *met = &thread->met;
    bool steps_itself = registers_step_themselves(&thread->registers);
    if (met->is_valid && instruction_form_is_system_call(&met->form))
        return calls_begin(thread);
    struct registers after = thread->registers;
    u64 stand_in = vdso_stand_in(&space->vdso, recorded_pc(thread));
    if (stand_in)
        registers_set_pc(&after, stand_in);
    bool is_answered = met->chance == CHANCE_IDENTITY && !space->guards_identity &&
                       machine_identifies_alike(&after, thread->tracee->tid);
    if (stand_in ||
        (!steps_itself && machine_emulate(met, !space->guards_time, &after,
                                          is_answered ? &thread->recorder->identities : NULL))) {
        TRY(log_arrival(thread));
        thread->registers = after;
        TRY(tracee_set_registers(thread->tracee, &after));
        return log_registers(thread);
    }
    if (thread->must_step || steps_itself || !met->is_valid || met->form.kind > FORM_BRANCH)
        return step(thread, true);
    return enter_cache(thread, met->chance != CHANCE_NONE);
}

static bool can_step_unlogged(const struct recorded_thread *thread)
{
    const struct met_instruction *met = &thread->met;
    return met->is_valid && !met->chance && met->form.kind <= FORM_BRANCH &&
           met->form.kind != FORM_LAST && !thread->must_step &&
           !registers_step_themselves(&thread->registers) &&
           !registers_will_restart(&thread->registers);
}

static struct error *end_turn(struct recorded_thread *thread)
{
    thread->storm.is_held_off = false;
    if (thread->extra_steps && turn_is_wanted(thread) && can_step_unlogged(thread)) {
        thread->extra_steps--;
        if (!thread->has_run)
            TRY(log_registers(thread));
        return step(thread, false);
    }
    TRY(log_registers(thread));
    if (turn_sends_to_sleep(thread))
        return turn_park(thread);
    if (!turn_is_wanted(thread)) {
        turn_wind(thread);
        return NULL;
    }
    TRY(turn_give_up(thread));
    return turn_request(thread);
}

static struct error *go(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    if (thread->recorder->is_leaving) {
        TRY(log_registers(thread));
        thread->asleep_until = UINT64_MAX;
        return turn_park(thread);
    }
    if (thread->tracee->stop.kind == STOP_GROUP)
        return run_listen(thread);
    if (!registers_are_64_bit(&thread->registers)) {
        thread->refusal = error_new("it has gone into 32-bit code");
        return log_registers(thread);
    }
    TRY(machine_meet(&space->view, thread->tracee, recorded_pc(thread), &thread->met));
    if (!thread->ticks_left || thread->wants_yield || space->must_share ||
        thread->recorder->is_holding)
        return end_turn(thread);
    return registers_will_restart(&thread->registers) ? calls_resume(thread)
                                                      : run_instruction(thread);
}

struct error *run_on(struct recorded_thread *thread)
{
    while (thread->space && recorded_holds_turn(thread) && thread->state <= RECORDED_EXITING) {
        if (thread->state == RECORDED_EXITING)
            return life_exit(thread);
        if (thread->state == RECORDED_RETURNED) {
            TRY(thread->call.has_replaced ? life_start_program(thread) : calls_finish(thread));
        } else if (thread->refusal || thread->space->is_abandoned) {
            if (thread->awaited && spaces_find(thread->recorder, thread->awaited))
                return turn_park(thread);
            TRY(mending_settle(thread));
            TRY(log_registers(thread));
            parting_hide(thread);
            return life_abandon(thread, TAKE(thread->refusal));
        } else {
            TRY(go(thread));
        }
    }
    return NULL;
}
