/* Makes a stopped thread run system calls for us. The thread's stack is not touched, no signal
 * reaches it meanwhile, and if perfloom is killed halfway it puts itself back as it was. */
#pragma once

#include "kernel/tracee.h"

enum { INJECTION_STUB_SIZE = 208, INJECTION_TEXT_SIZE = 16 };

struct injection {
    struct tracee *tracee;
    u64 text; /* where the text given to injection_begin() lies in the thread's memory */

    u64 stub;
    u8 covered[INJECTION_STUB_SIZE];
    struct registers registers;
    u64 blocked;
};

/* The thread must be at STOP_INTERRUPTED, STOP_GROUP, a system call that is over or skipped, or a
 * STOP_SIGNAL whose signal is to be dropped. `text` is a string that calls can use as an argument.
 * Fails, with EPERM, if the thread has a seccomp filter that perfloom lacks, since a call could
 * kill it.
 */
MUST_CHECK struct error *injection_begin(struct injection *injection, struct tracee *tracee,
                                         const char *text);
/* `result` is what the kernel returned: a negative errno value if the call failed. */
MUST_CHECK struct error *injection_call(struct injection *injection, u64 number,
                                        const u64 arguments[6], i64 *result);
/* Must follow a successful begin. Leaves the thread at STOP_INTERRUPTED or STOP_GROUP. */
MUST_CHECK struct error *injection_end(struct injection *injection);

/* For other stubs. The address of this one: the INJECTION_SPARE_SIZE bytes before it are free too.
 */
enum { INJECTION_SPARE_SIZE = 512 };
MUST_CHECK struct error *injection_find_place(const struct tracee *tracee, u64 *address);
/* Writes 94 bytes of code, which load what a system call may change, but for rax, and go to rip. */
u8 *injection_put_return(u8 *code, struct registers registers);
