/* Waits as the kernel tells of them: it records each switch of a thread, for any user. */
#pragma once

#include "kernel/target.h"
#include "record/sample/wait_ledger.h"

struct thread_switch {
    u64 time;
    pid_t pid, tid;
    enum thread_phase phase;
    bool is_exit;
};

/* Set the first two fields and zero the rest. */
struct switched_waits {
    struct wait_ledger *ledger;
    const struct target *target;
    u64 first_time; /* earlier time does not count */
    u64 applied_until;
    VEC(struct thread_switch) pending; /* the processors' rings are in no order among themselves */
};

/* Adds the threads that an attached target has. */
MUST_CHECK struct error *switched_waits_begin(struct switched_waits *waits, u64 first_time);
/* Takes any record, with its origin read. */
MUST_CHECK struct error *switched_waits_note(struct switched_waits *waits,
                                             const struct perf_record *record);
/* All records from before `time` have been noted. */
MUST_CHECK struct error *switched_waits_apply(struct switched_waits *waits, u64 time);
MUST_CHECK struct error *switched_waits_look(struct switched_waits *waits);
MUST_CHECK struct error *switched_waits_end(struct switched_waits *waits, u64 time);
