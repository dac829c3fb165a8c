/* Sees a traced thread through one system call, made in its own code, so that the call does what it
 * would have done untraced. A stop, or a signal that the kernel would have thrown away, does not
 * make it fail or return early. All zeros is no call. */
#pragma once

#include "base/warnings.h"
#include "kernel/confinement.h"
#include "kernel/short_transfer.h"

enum call_stage {
    STAGE_NONE,
    STAGE_BEFORE, /* its instruction has not run */
    STAGE_INSIDE,
    STAGE_BETWEEN, /* it has been made, and is about to enter the kernel, perhaps once more */
};

struct watched_call {
    enum call_stage stage;
    u32 guesses;    /* how often it was made again with no stop or signal to blame */
    u64 started_at; /* or a little later */
    u64 deadline;   /* once it has been made again with a time limit: when the first would end */
    i64 timeout_result;
    struct short_transfer transfer;
};

static inline bool watched_call_is_on(const struct watched_call *call)
{
    return call->stage != STAGE_NONE;
}

/* What could not be hidden from programs. */
struct call_damage {
    u64 cut_short;
    u64 limits_restarted;
};

/* With `is_brief`, only what a correct program can mind. */
void call_damage_tell(const struct call_damage *damage, bool is_brief, struct warnings *warnings);

struct call_host {
    void *context;
    struct error *(*entered)(void *context); /* at its first entry; may be NULL */
    bool wants_stop;                         /* the thread has been asked to stop */
    bool is_disturbed; /* another thread may have taken an ignored signal that woke this one */
    const struct confinement *confinement; /* the thread's, or NULL to have it read */
    struct call_damage *damage;
};

/* Resumes a thread that is at a system call's instruction. */
MUST_CHECK struct error *watched_call_begin(struct watched_call *call, struct tracee *tracee);
/* For a thread that was stopped from outside: if that disturbed a call, takes it up. The thread
 * stays stopped. `started_at` is 0 if it is not known. */
MUST_CHECK struct error *watched_call_adopt(struct watched_call *call, struct tracee *tracee,
                                            const struct call_host *host, u64 started_at,
                                            struct registers *registers);
/* For a call that the thread has made by itself: at its entry, or at an event inside it. */
void watched_call_join(struct watched_call *call, bool is_inside);
MUST_CHECK struct error *watched_call_resume(struct tracee *tracee, int signal);

/* At a STOP_SYSCALL. Either the call is over, with `registers`, or the thread is resumed. */
MUST_CHECK struct error *watched_call_take_stop(struct watched_call *call, struct tracee *tracee,
                                                const struct call_host *host,
                                                struct registers *registers);
/* At any stop of a thread that is only to run on as if it were not traced: takes up or goes on with
 * a call that was disturbed. The thread is resumed if `call` is on afterwards. */
MUST_CHECK struct error *watched_call_mend(struct watched_call *call, struct tracee *tracee,
                                           const struct call_host *host,
                                           struct registers *registers);
/* For a stop that may have come before the instruction. */
void watched_call_drop_unless_made(struct watched_call *call);
/* At any other stop but an event of the call itself: ends it, and gives the thread its own
 * registers.
 */
MUST_CHECK struct error *watched_call_suspend(struct watched_call *call, struct tracee *tracee,
                                              struct registers *registers);
/* For a stopped thread that is about to be let go: has it finish a disturbed call by itself. */
MUST_CHECK struct error *watched_call_hand_over(struct watched_call *call, struct tracee *tracee,
                                                const struct call_host *host);

/* Ends the wait of a running thread whose time is up. Returns when to call again, or 0. */
u64 watched_call_keep_time(struct watched_call *call, struct tracee *tracee, u64 now);
