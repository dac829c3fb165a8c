/* A window of a thread's instruction history or call history, in each format. */
#pragma once

#include "history/print/view.h"

/* Gaps are shown in place, and are summed up in the history's warnings. */
MUST_CHECK struct error *history_print(struct history_thread *const *threads, size_t thread_count,
                                       const struct history_view *view, struct output *output);
/* One line for each packet of a saved trace. A `tid` other than 0 leaves out the other threads. */
MUST_CHECK struct error *history_print_packets(const struct history *history, u32 tid,
                                               struct output *output);
