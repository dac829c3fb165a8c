/* The parts of a function's name. JITs and optimizers add to the name in the source: V8 writes
 * "JS:*parse /app/main.js:12:3", CPython "py::parse:/app/main.py", and GCC "parse.isra.0". */
#pragma once

#include "base/output.h"

struct name_part {
    const char *text;
    int length;
};

struct function_name {
    struct name_part core;     /* without the tier, the origin and the mark of a clone */
    struct name_part script;   /* a path; may be empty */
    struct name_part position; /* such as ":12:3"; may be empty */
};

struct function_name function_name_split(const char *name);
/* Whether `query` is the name's core, or the core without scopes, template arguments, parameters or
 * result type. */
bool function_name_answers_to(const char *name, const char *query);
/* Writes what all tiers and clones of a function have in common. It is not escaped. */
void function_name_write_stable(const char *name, struct output *output);
