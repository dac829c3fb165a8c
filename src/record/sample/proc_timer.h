/* Stands in for perf events where they are refused. On a timer it looks in /proc for the threads
 * that have used CPU time, and records the forks, execs, names, mappings and exits that it finds.
 * It never stops a thread. */
#pragma once

#include "record/file/recording.h"
#include "record/sample/tick.h"

struct proc_timer_options {
    const u32_vec *pids;
    bool is_attached; /* leaves out the CPU time and the children that they have so far */
    bool wants_data;  /* as for known_mappings_update() */
    u64 period_ns;
};

struct proc_timer;

/* Watches the processes and all that they start from now on. The recording must have begun. */
MUST_CHECK struct error *proc_timer_open(const struct proc_timer_options *options,
                                         struct recording *recording, struct warnings *warnings,
                                         struct proc_timer **timer);
void proc_timer_close(struct proc_timer *timer);
DEFINE_OWNED(proc_timer, proc_timer_close);

/* Becomes readable when proc_timer_poll() has work. */
int proc_timer_fd(const struct proc_timer *timer);
/* Adds a tick for each thread that is running and is due for a sample. */
MUST_CHECK struct error *proc_timer_poll(struct proc_timer *timer, tick_vec *ticks);
/* Appends a tick of no periods for each thread that it knows. */
MUST_CHECK struct error *proc_timer_threads(const struct proc_timer *timer, tick_vec *threads);
/* Makes sure that the recording has, as of `time`, the mapping of code that a thread has run. */
MUST_CHECK struct error *proc_timer_cover(struct proc_timer *timer, pid_t pid, pid_t tid,
                                          u64 address, u64 time);
