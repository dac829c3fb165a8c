/* A window of a thread's instruction history or call history, in each format. */
#pragma once

#include "base/text_style.h"
#include "code/instruction.h"
#include "history/decode/history.h"

#define HISTORY_ALL UINT64_MAX

/* Counted in instructions, or for the call history in its lines. */
struct history_window {
    bool from_end; /* `skip` leaves out the newest, and the window ends there */
    u64 skip, count;
};

enum history_format { HISTORY_TEXT, HISTORY_JSON, HISTORY_ADDRESSES, HISTORY_CHROME };

struct history_view {
    bool shows_calls; /* HISTORY_CHROME always does, and HISTORY_ADDRESSES never */
    enum history_format format;
    enum instruction_syntax syntax;
    struct history_window window;
    struct text_style style; /* of HISTORY_TEXT */
};

/* Gaps are shown in place, and are summed up in the history's warnings. */
MUST_CHECK struct error *history_print(struct history_thread *const *threads, size_t thread_count,
                                       const struct history_view *view, struct output *output);
/* One line for each packet of a saved trace. A `tid` other than 0 leaves out the other threads. */
MUST_CHECK struct error *history_print_packets(const struct history *history, u32 tid,
                                               struct output *output);
