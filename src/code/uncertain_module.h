/* A JIT function that may not be what ran: the same module, with a mark after its name. */
#pragma once

#include "code/module.h"

#define UNCERTAIN_MARK " [uncertain]"

/* Borrows `function`, and needs no closing. NULL when memory runs out. */
struct module *uncertain_module_open(struct arena *arena, struct module *function, const char *name,
                                     enum name_gap cause);
