/* Counts as a table for people, as perf stat's separated values, or as JSON. */
#pragma once

#include "record/count/counters.h"

/* One line for each count. `thread` may be NULL. With `elapsed_ns`, a clock shows CPUs used. */
void count_table_write(struct output *output, const count_vec *counts,
                       const struct thread_counts *thread, u64 elapsed_ns);
void count_table_write_separated(struct output *output, const count_vec *counts,
                                 const struct thread_counts *thread, u64 elapsed_ns,
                                 const char *separator);
/* One object on each line, with perf's keys. */
void count_table_write_json(struct output *output, const count_vec *counts,
                            const struct thread_counts *thread, u64 elapsed_ns);
