/* Shares the trace of a CPU out among the threads that ran on it, by the times of its packets and
 * of its context switches. */
#pragma once

#include "formats/perf_record.h"
#include "history/decode/history.h"

struct cpu_trace {
    u32 cpu;
    struct history_thread *packets; /* add them with history_thread_add() */
    VEC(struct cpu_turn) turns;
};

/* All zeros but `history` is none. */
struct cpu_traces {
    struct history *history;
    VEC(struct cpu_trace) cpus;
    struct map index_by_cpu;
};

/* The result lasts until the next call. */
MUST_CHECK struct error *cpu_traces_get(struct cpu_traces *traces, u32 cpu,
                                        struct cpu_trace **trace);
/* Takes any record, with its origin. Those of one CPU must come in the order of time. */
MUST_CHECK struct error *cpu_traces_note_record(struct cpu_traces *traces,
                                                const struct perf_record *record);
/* Gives the history its threads and their segments. */
MUST_CHECK struct error *cpu_traces_share_out(struct cpu_traces *traces);
void cpu_traces_free(struct cpu_traces *traces);
