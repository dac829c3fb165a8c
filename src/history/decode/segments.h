/* What only decoding tells of a thread's segments. */
#pragma once

#include "history/decode/history.h"

/* Makes the first `count` segments know their first instruction, decoding them if it must. */
MUST_CHECK struct error *history_thread_number(struct history_thread *thread, size_t count);

/* Other decoders know one version of the code. This is how many of the oldest segments they must do
 * without, since the last of those ran code that was replaced later. */
MUST_CHECK struct error *history_thread_count_outdated(struct history_thread *thread,
                                                       size_t *count);
