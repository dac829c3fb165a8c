#include "remote/debuggee/debuggee.h"

#include "history/decode/segments.h"

enum { POINT_LIMIT = 1 << 20 };

static void leave_past(struct debuggee *debuggee)
{
    if (debuggee->past)
        past_close(TAKE(debuggee->past));
}

void debuggee_close(struct debuggee *debuggee)
{
    leave_past(debuggee);
    if (debuggee->state)
        debuggee->operations->close(debuggee);
    vec_free(&debuggee->layout);
    vec_free(&debuggee->points);
}

struct error *debuggee_threads(const struct debuggee *debuggee, u32_vec *tids)
{
    return debuggee->operations->threads(debuggee, tids);
}

bool debuggee_has_thread(const struct debuggee *debuggee, pid_t tid)
{
    return debuggee->operations->has_thread(debuggee, tid);
}

void debuggee_thread_name(const struct debuggee *debuggee, pid_t tid, char name[THREAD_NAME_SIZE])
{
    debuggee->operations->thread_name(debuggee, tid, name);
}

bool debuggee_is_replaying(const struct debuggee *debuggee)
{
    return debuggee->past && !past_is_at_end(debuggee->past);
}

bool debuggee_is_present(const struct debuggee *debuggee, pid_t tid)
{
    return debuggee_has_values(debuggee) &&
           !(debuggee_is_replaying(debuggee) && past_tid(debuggee->past) == tid);
}

struct error *debuggee_need_present(const struct debuggee *debuggee, const char *what)
{
    if (!debuggee_can_run(debuggee))
        return error_new("cannot %s: this is %s", what, debuggee->operations->name);
    if (debuggee_is_replaying(debuggee))
        return error_remedy(
            error_new("cannot %s while thread %d is in the past", what, past_tid(debuggee->past)),
            "continue forwards to the end of its history first");
    return NULL;
}

size_t debuggee_read(struct debuggee *debuggee, u64 address, void *buffer, size_t size)
{
    return debuggee->operations->read(debuggee, address, buffer, size);
}

struct error *debuggee_write(struct debuggee *debuggee, u64 address, struct bytes data)
{
    TRY(debuggee_need_present(debuggee, "change memory"));
    return debuggee->operations->write(debuggee, address, data);
}

static struct point *find_point(const struct debuggee *debuggee, const struct point *wanted)
{
    vec_for_each (point, &debuggee->points)
        if (point->kind == wanted->kind && point->address == wanted->address &&
            point->size == wanted->size)
            return point;
    return NULL;
}

/* A software and a hardware breakpoint at one address are the same trap. */
static bool needs_own_trap(const struct debuggee *debuggee, const struct point *point)
{
    return debuggee_can_run(debuggee) &&
           (point_watches(point) || !points_find(&debuggee->points, point->address, false));
}

struct error *debuggee_add_point(struct debuggee *debuggee, const struct point *point)
{
    if (find_point(debuggee, point))
        return NULL;
    if (point_watches(point) && !debuggee->operations->watchpoint_count)
        return error_new("cannot watch memory: %s has no values", debuggee->operations->name);
    if (debuggee->points.count >= POINT_LIMIT)
        return error_new("cannot set more than %d breakpoints", POINT_LIMIT);
    TRY(vec_reserve(&debuggee->points, 1));
    if (needs_own_trap(debuggee, point))
        TRY(debuggee->operations->add_trap(debuggee, point));
    return vec_push(&debuggee->points, *point);
}

struct error *debuggee_remove_point(struct debuggee *debuggee, const struct point *point)
{
    struct point *found = find_point(debuggee, point);
    if (!found)
        return NULL;
    *found = debuggee->points.items[--debuggee->points.count];
    return needs_own_trap(debuggee, point) ? debuggee->operations->remove_trap(debuggee, point)
                                           : NULL;
}

static struct error *need_thread(const struct debuggee *debuggee, pid_t tid)
{
    return debuggee_has_thread(debuggee, tid) ? NULL : error_new("there is no thread %d", tid);
}

/* The threads whose tracing is about to change; none if it cannot. */
static struct error *begin_trace_change(struct debuggee *debuggee, pid_t tid, u32_vec *tids)
{
    if (tid != EVERY_THREAD)
        TRY(need_thread(debuggee, tid));
    if (!debuggee->operations->start_trace)
        return NULL;
    TRY(debuggee_need_present(debuggee, "start or stop tracing"));
    leave_past(debuggee);
    return tid == EVERY_THREAD ? debuggee_threads(debuggee, tids) : vec_push(tids, (u32)tid);
}

struct error *debuggee_start_trace(struct debuggee *debuggee, pid_t tid, u64 ring_size)
{
    AUTO_VEC u32_vec tids = {0};
    TRY(begin_trace_change(debuggee, tid, &tids));
    vec_for_each (each, &tids)
        TRY(debuggee->operations->start_trace(debuggee, (pid_t)*each, ring_size));
    return NULL;
}

struct error *debuggee_stop_trace(struct debuggee *debuggee, pid_t tid)
{
    AUTO_VEC u32_vec tids = {0};
    TRY(begin_trace_change(debuggee, tid, &tids));
    vec_for_each (each, &tids)
        TRY(debuggee->operations->stop_trace(debuggee, (pid_t)*each));
    return NULL;
}

bool debuggee_is_traced(const struct debuggee *debuggee, pid_t tid)
{
    return debuggee->operations->is_traced(debuggee, tid);
}

struct error *debuggee_history(struct debuggee *debuggee, pid_t tid, struct history_thread **thread)
{
    TRY(need_thread(debuggee, tid));
    if (!debuggee_is_traced(debuggee, tid))
        return error_remedy(error_new("thread %d is not traced, so it has no history", tid),
                            "start tracing, then run the program");
    struct history *history;
    TRY(debuggee->operations->history(debuggee, &history));
    *thread = history_find_thread(history, (u32)tid);
    return NULL;
}

struct error *debuggee_export(struct debuggee *debuggee, pid_t tid, struct output *packets)
{
    struct history_thread *thread;
    size_t outdated;
    TRY(debuggee_history(debuggee, tid, &thread));
    TRY(history_thread_count_outdated(thread, &outdated));
    if (outdated)
        warnings_add(debuggee->warnings,
                     "the debugger's history of thread %d starts after code that it ran was last "
                     "replaced; 'monitor history' has the rest",
                     tid);
    return history_thread_write_packets(thread, outdated, packets);
}

struct error *debuggee_position(struct debuggee *debuggee, pid_t tid, struct past **position,
                                struct past **spare)
{
    *position = debuggee->past;
    if (*position && past_tid(*position) == tid)
        return NULL;
    struct history_thread *thread;
    TRY(debuggee_history(debuggee, tid, &thread));
    TRY(past_open(thread, spare));
    *position = *spare;
    return NULL;
}

struct error *debuggee_frames(struct debuggee *debuggee, pid_t tid, history_frame_vec *frames)
{
    struct past *position;
    OWNED(past) spare = NULL;
    TRY(debuggee_position(debuggee, tid, &position, &spare));
    return past_frames(position, frames);
}

struct error *debuggee_run(struct debuggee *debuggee, const action_vec *actions,
                           const struct interrupter *interrupter)
{
    TRY(debuggee_need_present(debuggee, "run the program"));
    leave_past(debuggee);
    TRY(debuggee->operations->run(debuggee, actions, interrupter));
    debuggee->stop = debuggee->present_stop;
    if (debuggee->stop.reason == REASON_EXEC)
        debuggee->points.count = 0;
    return NULL;
}

/* Back in the present, the debugger must know again of a signal to pass or a breakpoint to leave.
 */
static bool must_repeat_present_stop(const struct debuggee *debuggee, pid_t tid)
{
    const struct stop *stop = &debuggee->present_stop;
    return stop->reason == REASON_SIGNAL ||
           (stop->reason == REASON_POINT && stop->tid == tid && !point_watches(&stop->point) &&
            find_point(debuggee, &stop->point));
}

struct error *debuggee_move(struct debuggee *debuggee, pid_t tid, struct motion *motion,
                            bool only_once, const struct interrupter *interrupter)
{
    struct past *position, *spare = NULL;
    TRY(debuggee_position(debuggee, tid, &position, &spare));
    if (spare)
        leave_past(debuggee);
    debuggee->past = position;
    TRY(past_move(position, motion, only_once, &debuggee->points, interrupter, &debuggee->stop));
    if (!motion->is_backward && past_is_at_end(position) && must_repeat_present_stop(debuggee, tid))
        debuggee->stop = debuggee->present_stop;
    return NULL;
}

struct error *debuggee_release(struct debuggee *debuggee, bool kills)
{
    if (!debuggee_can_run(debuggee))
        return NULL;
    leave_past(debuggee);
    return debuggee->operations->release(debuggee, kills);
}
