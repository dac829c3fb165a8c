/* The process of a saved trace, described as a debugger expects to find a live one. */
#pragma once

#include "remote/debuggee/debuggee.h"

MUST_CHECK struct error *debuggee_open_saved(struct debuggee *debuggee, const char *path,
                                             struct warnings *warnings);
