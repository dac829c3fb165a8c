/* System calls that a stopped thread makes for perfloom. No other thread of its space may run. */
#pragma once

#include "engine/replay/recorded/state.h"

/* Finds room for the code of kernel/injection.h, even if the vdso has been moved or unmapped. */
void errand_find_room(struct recorded_thread *thread);
/* Fills in the result. */
MUST_CHECK struct error *errand_run(struct recorded_thread *thread, struct system_call *call);
