#include "kernel/watched_call.h"

#include "base/clock.h"
#include "kernel/thread_status.h"

enum { GUESSES_MAX = 4 };

void call_damage_tell(const struct call_damage *damage, bool is_brief, struct warnings *warnings)
{
    if (damage->cut_short)
        warnings_add(warnings,
                     "%" PRIu64 " of the program's system calls may have returned early, as they "
                     "do when a signal is handled; perfloom could not have them go on",
                     damage->cut_short);
    if (damage->limits_restarted && !is_brief)
        warnings_add(
            warnings,
            "%" PRIu64
            " of the program's waits began their time limit afresh when perfloom stopped them",
            damage->limits_restarted);
}

struct error *watched_call_resume(struct tracee *tracee, int signal)
{
    return tracee_resume(tracee, RESUME_TO_SYSCALL, signal);
}

static void reset(struct watched_call *call, enum call_stage stage)
{
    call->stage = stage;
    call->guesses = 0;
    call->deadline = 0;
    call->started_at = clock_now();
}

struct error *watched_call_begin(struct watched_call *call, struct tracee *tracee)
{
    reset(call, STAGE_BEFORE);
    return watched_call_resume(tracee, 0);
}

void watched_call_join(struct watched_call *call, bool is_inside)
{
    reset(call, is_inside ? STAGE_INSIDE : STAGE_BETWEEN);
}

/* Going on */

static struct error *set_result(const struct tracee *tracee, struct registers *registers,
                                i64 result)
{
    struct system_call made = registers_call(registers);
    made.result = result;
    registers_set_call(registers, &made);
    return tracee_set_registers(tracee, registers);
}

/* The call is made again as it was, and perfloom ends it when the first one would have ended. */
static void set_deadline(struct watched_call *call, const struct tracee *tracee,
                         const struct system_call *made, bool has_moved)
{
    struct time_limit limit = cut_call_time_limit(tracee, made);
    if (has_moved && limit.is_for_each_piece)
        call->started_at = clock_now();
    call->deadline = limit.ns ? call->started_at + limit.ns : 0;
    call->timeout_result = limit.result;
}

static bool is_allowed(const struct tracee *tracee, const struct call_host *host,
                       const struct system_call *made, const struct system_call *rest)
{
    SCOPED(confinement_free) struct confinement read = {0};
    if (!host->confinement && error_discard(confinement_read(&read, tracee)))
        return false;
    const struct confinement *confinement = host->confinement ? host->confinement : &read;
    /* A filter that cannot be read has at least let the first one through. */
    if (confinement->is_unknown && !confinement->dispatches)
        return rest->number == made->number;
    return confinement_allows(confinement, rest);
}

static struct error *go_on(struct watched_call *call, const struct tracee *tracee,
                           const struct call_host *host, const struct registers *registers,
                           struct call_rest *rest)
{
    struct system_call made = registers_call(registers);
    bool goes_on = rest->kind == REST_GOES_ON && is_allowed(tracee, host, &made, &rest->call);
    if (!goes_on && rest->kind == REST_GOES_ON && cut_call_fall_back(&made, &rest->call))
        goes_on = is_allowed(tracee, host, &made, &rest->call);
    if (goes_on) {
        set_deadline(call, tracee, &made, true);
        TRY(short_transfer_begin(&call->transfer, tracee, registers, rest));
    }
    host->damage->cut_short += rest->kind != REST_NONE && !call->transfer.stub;
    return NULL;
}

/* A close() that fails has closed its descriptor all the same. */
static bool can_be_made_again(const struct system_call *made)
{
    return made->result == -EINTR && made->number != CALL_CLOSE && made->number != NO_SYSTEM_CALL;
}

struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                 const struct call_host *host, u64 started_at,
                                 struct registers *registers)
{
    struct system_call made = registers_call(registers);
    reset(call, STAGE_NONE);
    call->started_at = started_at ? started_at : call->started_at;
    if (made.number == NO_SYSTEM_CALL || !registers_are_64_bit(registers))
        return NULL;
    if (!registers_call_is_certain(registers)) {
        host->damage->cut_short +=
            can_be_made_again(&made) || cut_call_rest(tracee, &made, false).kind != REST_NONE;
        return NULL;
    }
    if (can_be_made_again(&made)) /* a handler that runs first still makes it fail */
        TRY(set_result(tracee, registers, -RESTART_NO_HANDLER));
    if (registers_will_restart(registers)) {
        set_deadline(call, tracee, &made, false);
    } else {
        struct call_rest rest = cut_call_rest(tracee, &made, false);
        TRY(go_on(call, tracee, host, registers, &rest));
    }
    host->damage->limits_restarted += call->deadline && !started_at;
    if (call->transfer.stub || registers_will_restart(registers))
        call->stage = STAGE_BETWEEN;
    return NULL;
}

/* Stops of the call itself */

/* The stop at a call's exit comes before that for the signal which ended it. */
static bool is_interrupted(const struct tracee *tracee, const struct call_host *host)
{
    struct thread_status status;
    return host->wants_stop ||
           (!error_discard(thread_status_read(tracee->tid, &status)) && status.waiting_signals);
}

static bool has_evidence(struct watched_call *call, const struct tracee *tracee,
                         const struct call_host *host, const struct system_call *made)
{
    if (is_interrupted(tracee, host) || (host->is_disturbed && made->result > 0))
        return true;
    bool is_likely = host->is_disturbed || (made->result == -EINTR && cut_call_only_waits(made));
    return is_likely && call->guesses++ < GUESSES_MAX;
}

static bool is_overdue(const struct watched_call *call)
{
    return call->deadline && clock_now() >= call->deadline;
}

static struct error *end_piece(struct watched_call *call, const struct tracee *tracee,
                               const struct call_host *host, struct registers *registers)
{
    struct system_call piece = registers_call(registers);
    struct call_rest done = call->transfer.rest;
    TRY(short_transfer_end(&call->transfer, tracee, (u64)MAX(piece.result, 0), registers));
    host->damage->cut_short +=
        done.can_take_errors && (piece.result == -ECONNRESET || piece.result == -ECONNREFUSED ||
                                 piece.result == -ETIMEDOUT);
    bool is_whole = piece.result > 0 && (u64)piece.result >= done.size;
    bool may_go_on = piece.result > 0 || (!piece.result && piece.number == CALL_IO_URING_ENTER);
    /* Once perfloom has cut it, only a time limit or its end can end it by itself. */
    bool needs_evidence = !is_whole && (call->deadline || !piece.result);
    if (!may_go_on || (is_whole && done.is_last) || (is_overdue(call) && !piece.result) ||
        (needs_evidence && !has_evidence(call, tracee, host, &piece)))
        return NULL;
    struct system_call made = registers_call(registers);
    struct call_rest rest = cut_call_rest(tracee, &made, true);
    return go_on(call, tracee, host, registers, &rest);
}

static struct error *time_out(struct watched_call *call, const struct tracee *tracee,
                              struct registers *registers)
{
    call->stage = STAGE_NONE;
    if (call->transfer.stub)
        return short_transfer_end(&call->transfer, tracee, 0, registers);
    return set_result(tracee, registers, call->timeout_result);
}

static struct error *take_exit(struct watched_call *call, struct tracee *tracee,
                               const struct call_host *host, struct registers *registers)
{
    call->stage = STAGE_BETWEEN;
    TRY(tracee_get_registers(tracee, registers));
    struct system_call made = registers_call(registers);
    if (host->confinement && !call->transfer.stub &&
        confinement_feigns_restart(host->confinement, &made)) {
        call->stage = STAGE_NONE;
        made.number = NO_SYSTEM_CALL;
        registers_set_call(registers, &made);
        return tracee_set_registers(tracee, registers);
    }
    if ((made.result == -EINTR || system_call_will_restart(&made)) && is_overdue(call))
        return time_out(call, tracee, registers);
    if (can_be_made_again(&made) && has_evidence(call, tracee, host, &made))
        TRY(set_result(tracee, registers, -RESTART_NO_HANDLER));
    if (registers_will_restart(registers)) {
        if (!call->deadline)
            set_deadline(call, tracee, &made, false);
        /* The kernel restarts a call only on its way through a stop or a signal. */
        return tracee_interrupt(tracee);
    }
    if (call->transfer.stub) {
        TRY(end_piece(call, tracee, host, registers));
    } else {
        struct call_rest rest = cut_call_rest(tracee, &made, false);
        if (rest.kind != REST_NONE && has_evidence(call, tracee, host, &made))
            TRY(go_on(call, tracee, host, registers, &rest));
    }
    if (!call->transfer.stub)
        call->stage = STAGE_NONE;
    return NULL;
}

/* It may yet be the exit of the call that the thread was stopped in. */
static struct error *take_entry(struct watched_call *call, const struct tracee *tracee,
                                const struct call_host *host)
{
    bool is_first = call->stage == STAGE_BEFORE, is_entering;
    TRY(tracee_is_entering(tracee, &is_entering));
    if (!is_entering)
        return NULL;
    call->stage = STAGE_INSIDE;
    return is_first && host->entered ? host->entered(host->context) : NULL;
}

struct error *watched_call_take_stop(struct watched_call *call, struct tracee *tracee,
                                     const struct call_host *host, struct registers *registers)
{
    TRY(call->stage == STAGE_INSIDE ? take_exit(call, tracee, host, registers)
                                    : take_entry(call, tracee, host));
    if (!watched_call_is_on(call))
        return NULL;
    /* This stop took the place of the one asked for. */
    if (host->wants_stop || (call->stage == STAGE_INSIDE && is_overdue(call)))
        TRY(tracee_interrupt(tracee));
    return watched_call_resume(tracee, 0);
}

u64 watched_call_keep_time(struct watched_call *call, struct tracee *tracee, u64 now)
{
    if (!watched_call_is_on(call) || !call->deadline)
        return 0;
    if (now < call->deadline)
        return call->deadline;
    if (call->stage == STAGE_INSIDE && !tracee->is_stopped)
        error_free(tracee_interrupt(tracee));
    return 0;
}

/* Other stops */

void watched_call_drop_unless_made(struct watched_call *call)
{
    if (call->stage == STAGE_BEFORE)
        call->stage = STAGE_NONE;
}

struct error *watched_call_suspend(struct watched_call *call, struct tracee *tracee,
                                   struct registers *registers)
{
    call->stage = STAGE_NONE;
    if (call->transfer.stub)
        return short_transfer_end(&call->transfer, tracee, 0, registers);
    return tracee_get_registers(tracee, registers);
}

struct error *watched_call_mend(struct watched_call *call, struct tracee *tracee,
                                const struct call_host *host, struct registers *registers)
{
    if (tracee->stop.kind == STOP_SYSCALL && watched_call_is_on(call))
        return watched_call_take_stop(call, tracee, host, registers);
    if (!tracee_stop_is_unseen(tracee) || host->wants_stop)
        return watched_call_suspend(call, tracee, registers);
    if (!watched_call_is_on(call)) {
        TRY(tracee_get_registers(tracee, registers));
        TRY(watched_call_adopt(call, tracee, host, 0, registers));
    }
    return watched_call_is_on(call) ? watched_call_resume(tracee, 0) : NULL;
}

struct error *watched_call_hand_over(struct watched_call *call, struct tracee *tracee,
                                     const struct call_host *host)
{
    struct registers registers;
    TRY(watched_call_suspend(call, tracee, &registers));
    if (!tracee_stop_is_unseen(tracee) && tracee->stop.kind != STOP_GROUP)
        return NULL;
    TRY(watched_call_adopt(call, tracee, host, 0, &registers));
    host->damage->cut_short += call->transfer.stub && !call->transfer.rest.is_last;
    *call = (struct watched_call){0};
    return NULL;
}
