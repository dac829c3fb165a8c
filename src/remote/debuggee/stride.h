/* How far it is through a history to the previous or next line, or out of a function. */
#pragma once

#include "remote/debuggee/past.h"

/* Sets the motion's `instructions_left` and `arrival`, and leaves the cursor where it was. */
MUST_CHECK struct error *stride_measure(struct history_cursor *cursor, struct motion *motion);
