/* A step ends in a SIGTRAP, which the kernel forces: if that is blocked or ignored, it unblocks it
 * and resets its action. This keeps both, and what is pending, as the program had them. */
#pragma once

#include "kernel/confinement.h"

enum trap_queue { QUEUE_OF_THREAD, QUEUE_OF_PROCESS, TRAP_QUEUES };

struct step_trap {
    bool is_ignored, is_in_own_queue; /* at the last look */
    bool is_unblocked;                /* for the step */
    u64 address;
    siginfo_t aside[TRAP_QUEUES]; /* those that were pending; of signal 0 for none */
};

/* One look does for the steps that follow each other. */
MUST_CHECK struct error *step_trap_look(struct step_trap *trap, const struct tracee *tracee);
/* Before a step that does not trap by itself. */
MUST_CHECK struct error *step_trap_unblock(struct step_trap *trap, const struct tracee *tracee,
                                           u64 address);
/* First, at any stop. If a SIGTRAP that was pending has come before the step, this steps again. */
MUST_CHECK struct error *step_trap_set_aside(struct step_trap *trap, struct tracee *tracee,
                                             bool *is_resumed);
/* Once the step's own signal has been dropped. It may leave the thread as injection_end() does. */
MUST_CHECK struct error *step_trap_restore(struct step_trap *trap, struct tracee *tracee,
                                           const struct confinement *confinement);
