/* Ticks for whichever threads are on a processor at random moments, as the kernel's records of
 * context switches tell. A clock of each thread's own would start with the thread, and so would
 * miss its beginning and meet all threads of a kind at the same age. */
#pragma once

#include "formats/perf_record.h"
#include "record/sample/tick.h"

struct switch_timer;

/* A thread gets a tick for each `period_ns` that it runs, on average. */
MUST_CHECK struct error *switch_timer_open(size_t processors, u64 period_ns,
                                           struct switch_timer **timer);
void switch_timer_close(struct switch_timer *timer);

/* Becomes readable when a moment has passed. */
int switch_timer_fd(const struct switch_timer *timer);
/* Takes any record that a sampled thread has caused on that processor, in their order. */
void switch_timer_note(struct switch_timer *timer, size_t processor,
                       const struct perf_record *record);
/* All records until `now` must have been noted. */
MUST_CHECK struct error *switch_timer_poll(struct switch_timer *timer, u64 now, tick_vec *ticks);
