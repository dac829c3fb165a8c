#include "kernel/watched_call.h"

#include "base/clock.h"

enum { CALL_EPOLL_WAIT = 232, CALL_EPOLL_PWAIT = 281 };
/* A call may also fail with EINTR for reasons of its own, every time. */
enum { RETRIES_MAX = 4096 };

struct error *watched_call_resume(struct tracee *tracee, int signal)
{
    return tracee_resume(tracee, RESUME_TO_SYSCALL, signal);
}

static void reset(struct watched_call *call, bool has_entered)
{
    call->has_entered = has_entered;
    call->is_inside = call->has_cut_limit = false;
    call->retries = 0;
    call->started_at = clock_now();
}

struct error *watched_call_begin(struct watched_call *call, struct tracee *tracee)
{
    reset(call, false);
    return watched_call_resume(tracee, 0);
}

void watched_call_join(struct watched_call *call, bool is_inside)
{
    reset(call, true);
    call->is_inside = is_inside;
}

struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                 struct registers *registers, bool *is_adopted)
{
    reset(call, true);
    TRY(tracee_hide_interruption(tracee, registers));
    TRY(short_transfer_begin(&call->transfer, tracee, registers));
    *is_adopted = call->transfer.stub || registers_will_restart(registers);
    return NULL;
}

/* Or else a stream of ignored signals could keep the wait from ever timing out. */
static void cut_time_limit(struct watched_call *call, struct registers *registers)
{
    if (registers->orig_rax != CALL_EPOLL_WAIT && registers->orig_rax != CALL_EPOLL_PWAIT)
        return;
    if (!call->has_cut_limit)
        call->limit = registers->r10;
    i64 limit_ms = (i32)call->limit,
        waited_ms = (i64)((clock_now() - call->started_at) / NS_PER_MS);
    call->has_cut_limit = limit_ms > 0;
    if (call->has_cut_limit)
        registers->r10 = (u64)MAX(limit_ms - waited_ms, 0);
}

static struct error *restore_time_limit(struct watched_call *call, const struct tracee *tracee,
                                        struct registers *registers)
{
    if (!call->has_cut_limit)
        return NULL;
    call->has_cut_limit = false;
    registers->r10 = call->limit;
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

struct error *watched_call_advance(struct watched_call *call, struct tracee *tracee,
                                   struct registers *registers, bool *has_returned)
{
    bool was_inside = call->is_inside;
    *has_returned = call->is_inside = false;
    if (!was_inside) { /* it may yet be the exit of the call that the thread was stopped in */
        TRY(tracee_is_entering(tracee, &call->is_inside));
        call->has_entered |= call->is_inside;
        return NULL;
    }
    TRY(tracee_get_registers(tracee, registers));
    if (registers->rax == (u64)-EINTR && call->retries++ < RETRIES_MAX)
        TRY(retry(call, tracee, registers));
    if (registers_will_restart(registers))
        return NULL;
    TRY(restore_time_limit(call, tracee, registers));
    bool has_moved = (i64)registers->rax > 0;
    if (call->transfer.stub)
        TRY(short_transfer_end(&call->transfer, tracee, has_moved ? registers->rax : 0, registers));
    if (has_moved)
        TRY(short_transfer_begin(&call->transfer, tracee, registers));
    *has_returned = !call->transfer.stub;
    return NULL;
}

struct error *watched_call_suspend(struct watched_call *call, struct tracee *tracee,
                                   struct registers *registers)
{
    if (call->transfer.stub)
        return short_transfer_end(&call->transfer, tracee, 0, registers);
    TRY(tracee_get_registers(tracee, registers));
    return restore_time_limit(call, tracee, registers);
}
