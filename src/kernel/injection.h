/* Makes a stopped thread run system calls for us. The thread's stack is not touched, no signal
 * reaches it meanwhile, and if perfloom is killed halfway it puts itself back as it was. */
#pragma once

#include "kernel/confinement.h"

enum { INJECTION_STUB_SIZE = 216, INJECTION_TEXT_SIZE = 48 };

struct injection {
    struct tracee *tracee;
    u64 text;      /* where the text given to injection_begin() lies in the thread's memory */
    pid_t spawned; /* the process that a call has made, which is traced too */

    const struct confinement *confinement; /* NULL while seccomp is suspended */
    u64 stub;
    u8 covered[INJECTION_STUB_SIZE];
    struct registers registers;
    u64 blocked;
};

static inline bool injection_is_possible(const struct tracee *tracee)
{
    return tracee->stop.kind != STOP_SPAWNED && !tracee_owed_signal(tracee);
}

/* The thread must be at STOP_INTERRUPTED, STOP_GROUP, a system call that is over or skipped, or a
 * STOP_SIGNAL whose signal is to be dropped. `text` is a string that calls can use as an argument.
 * `confinement` is the thread's. Fails, with EPERM, if that allows no call of perfloom's. */
MUST_CHECK struct error *injection_begin(struct injection *injection, struct tracee *tracee,
                                         const struct confinement *confinement, const char *text);
bool injection_allows(const struct injection *injection, const struct system_call *call);
/* Fills in its result, which is -EPERM for a call that is not allowed, and so not made. */
MUST_CHECK struct error *injection_call(struct injection *injection, struct system_call *call);
/* Must follow a successful begin. Leaves the thread at STOP_INTERRUPTED or STOP_GROUP. */
MUST_CHECK struct error *injection_end(struct injection *injection);

/* For other stubs. The address of this one: the INJECTION_SPARE_SIZE bytes before it are free too.
 */
enum { INJECTION_SPARE_SIZE = 512 };
MUST_CHECK struct error *injection_find_place(const struct tracee *tracee, u64 *address);
