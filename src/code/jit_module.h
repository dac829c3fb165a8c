/* The module of one JIT function, from a jitdump or from a line of a perf map. */
#pragma once

#include "code/module.h"
#include "formats/jitdump.h"

/* Borrows the dump and the function. With a NULL `dump`, only the function's name and size count.
 * The module lives in `arena`; close it before that is freed. NULL when memory runs out. */
struct module *jit_module_open(struct arena *arena, const char *path, struct jitdump *dump,
                               const struct jitdump_function *function);
/* NULL for a module that does not come from a jitdump. */
const struct jitdump_function *jit_module_function(const struct module *module,
                                                   struct jitdump **dump);
