/* C++ and Rust names as people write them. */
#pragma once

#include "base/arena.h"

/* Returns `name` itself when it is not mangled or too long, and NULL when memory runs out.
 * Parameter types are left out unless asked for, as perf leaves them out. */
const char *demangle(const char *name, bool with_parameters, struct arena *arena);
