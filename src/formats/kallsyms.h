/* The text of /proc/kallsyms: "ADDRESS TYPE NAME", then a module's name in brackets. */
#pragma once

#include "base/vec.h"

struct kallsym {
    u64 address;
    const char *name; /* not NUL-terminated */
    u32 name_length;
    char type;
};
typedef VEC(struct kallsym) kallsym_vec;

/* Gives the symbols by address, pointing into `text`. Hidden ones, at address 0, are left out. */
MUST_CHECK struct error *kallsyms_parse(struct bytes text, kallsym_vec *symbols);

static inline bool kallsym_is_code(const struct kallsym *symbol)
{
    return strchr("tTwW", symbol->type) != NULL;
}
