#include "kernel/watched_call.h"

#include "base/clock.h"

/* A call may also fail with EINTR for reasons of its own, every time. */
enum { RETRIES_MAX = 4096 };

struct error *watched_call_resume(struct tracee *tracee, int signal)
{
    return tracee_resume(tracee, RESUME_TO_SYSCALL, signal);
}

static void reset(struct watched_call *call, enum call_stage stage)
{
    call->stage = stage;
    call->has_cut_limit = false;
    call->retries = 0;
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

struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                 struct registers *registers)
{
    reset(call, STAGE_NONE);
    TRY(tracee_hide_interruption(tracee, registers));
    TRY(short_transfer_begin(&call->transfer, tracee, registers));
    if (call->transfer.stub || registers_will_restart(registers))
        call->stage = STAGE_BETWEEN;
    return NULL;
}

/* Or else a stream of ignored signals could keep the wait from ever timing out. */
static void cut_time_limit(struct watched_call *call, struct registers *registers)
{
    struct system_call made = registers_call(registers);
    if (made.number != CALL_EPOLL_WAIT && made.number != CALL_EPOLL_PWAIT)
        return;
    if (!call->has_cut_limit)
        call->limit = made.arguments[3];
    i64 limit_ms = (i32)call->limit,
        waited_ms = (i64)((clock_now() - call->started_at) / NS_PER_MS);
    call->has_cut_limit = limit_ms > 0;
    if (call->has_cut_limit)
        made.arguments[3] = (u64)MAX(limit_ms - waited_ms, 0);
    registers_set_call(registers, &made);
}

static struct error *restore_time_limit(struct watched_call *call, const struct tracee *tracee,
                                        struct registers *registers)
{
    if (!call->has_cut_limit)
        return NULL;
    call->has_cut_limit = false;
    struct system_call made = registers_call(registers);
    made.arguments[3] = call->limit;
    registers_set_call(registers, &made);
    return tracee_set_registers(tracee, registers);
}

static struct error *retry(struct watched_call *call, struct tracee *tracee,
                           struct registers *registers)
{
    cut_time_limit(call, registers);
    TRY(tracee_hide_interruption(tracee, registers));
    /* The kernel restarts a call only on its way through a stop or a signal. */
    return registers_will_restart(registers) ? tracee_interrupt(tracee) : NULL;
}

static struct error *take_exit(struct watched_call *call, struct tracee *tracee,
                               struct registers *registers)
{
    call->stage = STAGE_BETWEEN;
    TRY(tracee_get_registers(tracee, registers));
    i64 result = registers_call(registers).result;
    if (result == -EINTR && call->retries++ < RETRIES_MAX)
        TRY(retry(call, tracee, registers));
    if (registers_will_restart(registers))
        return NULL;
    TRY(restore_time_limit(call, tracee, registers));
    if (call->transfer.stub)
        TRY(short_transfer_end(&call->transfer, tracee, (u64)MAX(result, 0), registers));
    if (result > 0)
        TRY(short_transfer_begin(&call->transfer, tracee, registers));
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
    TRY(call->stage == STAGE_INSIDE ? take_exit(call, tracee, registers)
                                    : take_entry(call, tracee, host));
    if (!watched_call_is_on(call))
        return NULL;
    if (host->wants_stop) /* this stop took the place of the one asked for */
        TRY(tracee_interrupt(tracee));
    return watched_call_resume(tracee, 0);
}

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
    TRY(tracee_get_registers(tracee, registers));
    return restore_time_limit(call, tracee, registers);
}
