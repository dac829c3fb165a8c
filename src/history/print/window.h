/* Finds a window of a thread's history and hands over what is in it, decoding little else. */
#pragma once

#include "history/calls/calls.h"

#define HISTORY_ALL UINT64_MAX

/* Counted in instructions, or for the call history in its lines. */
struct history_window {
    bool from_end; /* `skip` leaves out the newest, and the window ends there */
    u64 skip, count;
};

/* Indexes count from the start of the thread's trace. Where that would mean decoding a long
 * hardware trace for a window at its end, they are negative, and the last instruction is -1. */

struct instruction_visitor {
    void *context;
    /* Instructions `from` up to `to` of a run. `index` is that of the first of them. */
    struct error *(*run)(void *context, const struct run *run, u32 from, u32 to, i64 index);
    struct error *(*gap)(void *context, const struct gap *gap);
};

MUST_CHECK struct error *window_visit_instructions(struct history_thread *thread,
                                                   struct history_window window,
                                                   const struct instruction_visitor *visitor);

/* An unbroken stay in one call of one function: a line of the call history. */
struct stay {
    const struct block *block; /* where it begins */
    enum entry entry;
    i64 index, depth;
    u64 instructions;
    u64 start_time, end_time; /* 0 if the trace has none */
    u64 expected;             /* after ENTRY_STRAY_RETURN: where the return should have gone */
};

static inline bool stay_starts_afresh(const struct stay *stay)
{
    return stay->entry == ENTRY_START || stay->entry == ENTRY_EXEC;
}

struct stay_visitor {
    void *context;
    struct error *(*stay)(void *context, const struct stay *stay);
    struct error *(*gap)(void *context, const struct gap *gap); /* may be NULL */
};

/* Where a window of the call history lies, so that it can be visited more than once. */
struct stay_window {
    struct history_thread *thread;
    size_t segment; /* from whose start the stays are counted */
    i64 index;
    u64 skip, count;
};

MUST_CHECK struct error *window_find_stays(struct history_thread *thread,
                                           struct history_window window, struct stay_window *found);
MUST_CHECK struct error *window_has_times(const struct stay_window *window, bool *has_times);
MUST_CHECK struct error *window_visit_stays(const struct stay_window *window,
                                            const struct stay_visitor *visitor);
