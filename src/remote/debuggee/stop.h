/* What the server and a debugger say about running: where to stop, how to go on, and why the
 * program stopped. Signals have Linux's numbers. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

/* Numbered as in the Z packet. */
enum point_kind { POINT_SOFTWARE, POINT_HARDWARE, POINT_WRITE, POINT_READ, POINT_ACCESS };

/* A breakpoint or a watchpoint. */
struct point {
    enum point_kind kind;
    u64 address, size;
};
typedef VEC(struct point) point_vec;

static inline bool point_watches(const struct point *point)
{
    return point->kind >= POINT_WRITE;
}

/* NULL if there is none. */
static inline const struct point *points_find(const point_vec *points, u64 address, bool watches)
{
    vec_for_each (point, points)
        if (point->address == address && point_watches(point) == watches)
            return point;
    return NULL;
}

enum { EVERY_THREAD = -1 };

/* The first action that matches a thread holds for it. One that none matches stays stopped. */
struct action {
    pid_t tid; /* or EVERY_THREAD */
    bool steps;
    u64 range_start, range_end; /* it steps on while it is in this range */
    int signal;
};
typedef VEC(struct action) action_vec;

static inline const struct action *actions_find(const action_vec *actions, pid_t tid)
{
    vec_for_each (action, actions)
        if (action->tid == tid || action->tid == EVERY_THREAD)
            return action;
    return NULL;
}

enum stop_reason {
    REASON_START, /* nothing has run yet */
    REASON_SIGNAL,
    REASON_INTERRUPT,
    REASON_STEP,
    REASON_POINT,
    REASON_EXEC,
    REASON_NONE_RUNNING, /* the threads that were resumed have all ended */
    REASON_EXIT,
    REASON_HISTORY_START,
    REASON_HISTORY_END,
    REASON_HISTORY_GAP,
};

struct stop {
    enum stop_reason reason;
    pid_t tid;
    int signal;
    u64 address, fault_address; /* REASON_SIGNAL in a live thread: where it stood, and si_addr */
    int status;                 /* REASON_EXIT: as from waitpid() */
    struct point point;
};

/* Asked now and then during a long run. */
struct interrupter {
    bool (*is_due)(void *context);
    void *context;
    int fd; /* polls readable when it is worth asking */
};
