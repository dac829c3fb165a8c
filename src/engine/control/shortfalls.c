#include "engine/control/shortfalls.h"

enum { NOTICEABLE_STEPS = 200000 };

static const char *const reasons[STEP_REASONS] = {
    [STEP_IMMOVABLE] = "that cannot be moved, such as a trap, a far branch or a use of gs",
    [STEP_UNREADABLE] = "in execute-only memory that can change unseen",
    [STEP_SEQUENCE] = "in restartable sequences",
    [STEP_TRAP_FLAG] = "of a thread that has set the trap flag",
    [STEP_SHADOW_STACK] = "of a thread with a shadow stack",
    [STEP_CROWDED] = "of threads for which the code cache had no room",
};

void shortfalls_note_step(struct shortfalls *shortfalls, enum step_reason reason,
                          struct warnings *warnings)
{
    if (++shortfalls->steps[reason] == NOTICEABLE_STEPS && reason != STEP_ASKED)
        warnings_add(warnings, "this is slow, since it single-steps instructions %s",
                     reasons[reason]);
}

void shortfalls_tell(const struct shortfalls *shortfalls, bool is_brief, struct warnings *warnings)
{
    if (shortfalls->suspensions)
        warnings_add(
            warnings,
            "the program ran natively while perfloom was suspended, and that part is missing");
    call_damage_tell(&shortfalls->calls, is_brief, warnings);
    for (int reason = STEP_ASKED + 1; !is_brief && reason < STEP_REASONS; reason++)
        if (shortfalls->steps[reason])
            warnings_add(warnings, "single-stepped %" PRIu64 " %s %s", shortfalls->steps[reason],
                         shortfalls->steps[reason] == 1 ? "instruction" : "instructions",
                         reasons[reason]);
}
