/* Where the engine could not run a program as it should, for the summary. All zeros is nowhere. */
#pragma once

#include "base/warnings.h"
#include "kernel/watched_call.h"

enum step_reason {
    STEP_ASKED, /* by the caller, which needs no telling */
    STEP_IMMOVABLE,
    STEP_UNREADABLE,
    STEP_SEQUENCE,
    STEP_TRAP_FLAG,
    STEP_SHADOW_STACK,
    STEP_CROWDED,
    STEP_REASONS,
};

struct shortfalls {
    u64 steps[STEP_REASONS];
    u64 native_processes;
    u64 suspensions;
    struct call_damage calls;
};

/* Warns at once when so many have been stepped for the reason that the user is waiting. */
void shortfalls_note_step(struct shortfalls *shortfalls, enum step_reason reason,
                          struct warnings *warnings);
/* Warns of what the program can have noticed and of what is missing, and unless `is_brief` of the
 * rest too. */
void shortfalls_tell(const struct shortfalls *shortfalls, bool is_brief, struct warnings *warnings);
