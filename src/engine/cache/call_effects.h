/* What system calls can do to a process's code. */
#pragma once

#include "engine/cache/code_view.h"
#include "kernel/system_call.h"

/* Tells the view of whatever a call that has just returned may have done to the process's code. */
void call_effects_note(const struct system_call *call, struct code_view *view);
