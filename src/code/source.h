/* Where in the source an instruction comes from. */
#pragma once

#include "base/vec.h"

/* One level of an inline stack. Its strings last as long as whatever gave it. */
struct source_frame {
    const char *function;            /* the linkage name, else the plain one; NULL when unknown */
    const char *file;                /* as full a path as is known; NULL when unknown */
    u32 line, column, discriminator; /* of the instruction, or of the call to the frame inside */
    u32 function_line;               /* where the function is declared, or 0 */
    const char *function_file;       /* the file of that line, or NULL if it is not known apart */
    const void *declaration;         /* the same for all copies of a function in a unit, or NULL */
    const char *plain_name;          /* as the source spells it, without scopes; may be NULL */
};

/* Innermost first: the last frame is the function that the code physically lies in. */
typedef VEC(struct source_frame) source_stack;
