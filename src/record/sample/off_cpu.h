/* The time that threads spend blocked or waiting for a processor, as an event of its own. No thread
 * is stopped or woken for it, and it needs no privilege. */
#pragma once

#include "kernel/target.h"
#include "record/sample/wait_ledger.h"

struct off_cpu;

/* Borrows the target. `stack_size` is that of --call-graph dwarf, or 0. */
MUST_CHECK struct error *off_cpu_open(const struct target *target, u32 stack_size,
                                      struct recording *recording, struct warnings *warnings,
                                      struct off_cpu **off_cpu);
void off_cpu_close(struct off_cpu *off_cpu);

/* Adds the event to the recording, after those of the sampler. */
MUST_CHECK struct error *off_cpu_declare(struct off_cpu *off_cpu);
/* With a NULL `timer`, the kernel's records tell when threads wait. */
MUST_CHECK struct error *off_cpu_begin(struct off_cpu *off_cpu, struct proc_timer *timer,
                                       u64 first_time);

/* Any record of the kernel, with its origin read. */
MUST_CHECK struct error *off_cpu_note_record(struct off_cpu *off_cpu,
                                             const struct perf_record *record);
/* A sample that did not come as a record. */
MUST_CHECK struct error *off_cpu_note_sample(struct off_cpu *off_cpu,
                                             const struct perf_sample *sample);

/* How long off_cpu_serve() can wait. */
int off_cpu_patience_ms(const struct off_cpu *off_cpu);
/* All records from before `noted_until` have been noted. */
MUST_CHECK struct error *off_cpu_serve(struct off_cpu *off_cpu, u64 noted_until);
MUST_CHECK struct error *off_cpu_stop(struct off_cpu *off_cpu, u64 time);
const struct wait_totals *off_cpu_totals(const struct off_cpu *off_cpu);
