/* Why a name or a stack is missing and what to do about it, in the terms of the runtime that ran.
 */
#pragma once

#include "space/stack.h"

struct advice {
    const char *id; /* for programs; never changes */
    const char *cause, *remedy;
};

/* A process's runtime, and which files it wrote. */
struct advised_process {
    const struct runtime *runtime; /* may be NULL */
    unsigned files;                /* enum runtime_file */
};

MUST_CHECK struct error *advice_look_at(struct machine *machine, const struct space *space,
                                        struct advised_process *process);
struct advice advice_on_gap(enum name_gap gap, struct advised_process process);
/* The cause follows "N% of the stacks". Its `id` is NULL for an end that is no fault. */
struct advice advice_on_stack(enum stack_end end, const struct runtime *runtime);
/* Whether an interpreter ran that could have named the program's functions, and did not. */
bool advice_is_switched_off(struct advised_process process, bool has_stacks);
