/* Sees a traced thread through one system call, made in its own code, so that the call does what it
 * would have done untraced. A stop, or a signal that the kernel would have thrown away, does not
 * make it fail or return early. All zeros is no call. */
#pragma once

#include "kernel/short_transfer.h"

struct watched_call {
    bool has_entered; /* it has been made, so its instruction has run */
    bool is_inside;
    u32 retries;
    u64 started_at;
    bool has_cut_limit;
    u64 limit; /* the program's own value of an argument that was cut */
    struct short_transfer transfer;
};

/* Resumes a thread that is at a system call's instruction. */
MUST_CHECK struct error *watched_call_begin(struct watched_call *call, struct tracee *tracee);
/* For a thread that was stopped from outside: if that disturbed a call, takes it up and says so.
 * The thread stays stopped, and could also be detached now. */
MUST_CHECK struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                            struct registers *registers, bool *is_adopted);
/* For a call that the thread has made by itself: at its entry, or at an event inside it. */
void watched_call_join(struct watched_call *call, bool is_inside);
MUST_CHECK struct error *watched_call_resume(struct tracee *tracee, int signal);

/* At a STOP_SYSCALL. Unless the call has returned, with `registers`, the thread is to be resumed.
 */
MUST_CHECK struct error *watched_call_advance(struct watched_call *call, struct tracee *tracee,
                                              struct registers *registers, bool *has_returned);
/* At any other stop but an event of the call itself: gives the thread its own registers. */
MUST_CHECK struct error *watched_call_suspend(struct watched_call *call, struct tracee *tracee,
                                              struct registers *registers);
