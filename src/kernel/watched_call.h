/* Sees a traced thread through one system call, made in its own code, so that the call does what it
 * would have done untraced. A stop, or a signal that the kernel would have thrown away, does not
 * make it fail or return early. All zeros is no call. */
#pragma once

#include "kernel/short_transfer.h"

enum call_stage {
    STAGE_NONE,
    STAGE_BEFORE, /* its instruction has not run */
    STAGE_INSIDE,
    STAGE_BETWEEN, /* it has been made, and is about to enter the kernel, perhaps once more */
};

struct watched_call {
    enum call_stage stage;
    u32 retries;
    u64 started_at;
    bool has_cut_limit;
    u64 limit; /* the program's own value of an argument that was cut */
    struct short_transfer transfer;
};

static inline bool watched_call_is_on(const struct watched_call *call)
{
    return call->stage != STAGE_NONE;
}

/* Resumes a thread that is at a system call's instruction. */
MUST_CHECK struct error *watched_call_begin(struct watched_call *call, struct tracee *tracee);
/* For a thread that was stopped from outside: if that disturbed a call, takes it up.
 * The thread stays stopped, and could also be detached now. */
MUST_CHECK struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                            struct registers *registers);
/* For a call that the thread has made by itself: at its entry, or at an event inside it. */
void watched_call_join(struct watched_call *call, bool is_inside);
MUST_CHECK struct error *watched_call_resume(struct tracee *tracee, int signal);

struct call_host {
    void *context;
    struct error *(*entered)(void *context); /* at its first entry; may be NULL */
    bool wants_stop;                         /* the thread has been asked to stop */
};

/* At a STOP_SYSCALL. Either the call is over, with `registers`, or the thread is resumed. */
MUST_CHECK struct error *watched_call_take_stop(struct watched_call *call, struct tracee *tracee,
                                                const struct call_host *host,
                                                struct registers *registers);
/* For a stop that may have come before the instruction. */
void watched_call_drop_unless_made(struct watched_call *call);
/* At any other stop but an event of the call itself: ends it, and gives the thread its own
 * registers. */
MUST_CHECK struct error *watched_call_suspend(struct watched_call *call, struct tracee *tracee,
                                              struct registers *registers);
