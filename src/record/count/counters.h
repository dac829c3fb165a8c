/* Counts events of the operating system and the CPU on a process, in total or for each thread. */
#pragma once

#include <sys/types.h>

#include "base/output.h"
#include "base/warnings.h"

enum count_state {
    COUNT_MEASURED,
    COUNT_UNSUPPORTED, /* the machine has no such event */
    COUNT_NOT_COUNTED, /* it never got a hardware counter while the program ran */
    COUNT_FORBIDDEN,   /* it happens in the kernel, which this user may not measure */
    COUNT_EXACT,       /* from the code cache */
    COUNT_PARTIAL,     /* the same, but some of the program ran outside it */
};

struct count {
    const char *event; /* as it is shown; lasts as long as the counters */
    enum count_state state;
    bool is_time; /* the value is nanoseconds */
    u64 raw, enabled_ns, running_ns;
};
typedef VEC(struct count) count_vec;

/* Scaled up for the time in which the event had no counter. */
u64 count_value(const struct count *count);
/* What was counted between two readings. */
struct count count_since(const struct count *now, const struct count *before);

struct counters_options {
    text_vec events; /* perf's names; none means the usual ones */
    pid_t pid;
    bool starts_at_exec; /* `pid` is a held command; otherwise counting starts at once */
    bool per_thread;
};

struct event_counters;

/* Counts every thread of the process, and the threads and processes that they make. */
MUST_CHECK struct error *counters_open(const struct counters_options *options,
                                       struct warnings *warnings, struct event_counters **counters);
void counters_close(struct event_counters *counters);
DEFINE_OWNED(event_counters, counters_close);

/* Replaces `counts` with one total for each event, in their order. Counting goes on. */
MUST_CHECK struct error *counters_read(struct event_counters *counters, count_vec *counts);

struct thread_counts {
    u32 pid, tid;
    char name[16];
    count_vec counts;
};
typedef VEC(struct thread_counts) thread_counts_vec;
void thread_counts_free(thread_counts_vec *threads);

/* With `per_thread`, call it every 10 ms or so: it collects the counts of threads that end. */
MUST_CHECK struct error *counters_poll(struct event_counters *counters);
/* With `per_thread`: appends each thread's counts. A thread that began after the counters is told
 * apart only with `starts_at_exec`, once it has ended. Otherwise it is counted with the first
 * thread that it descends from, with a warning. */
MUST_CHECK struct error *counters_read_threads(struct event_counters *counters,
                                               thread_counts_vec *threads);
