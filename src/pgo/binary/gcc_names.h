/* gcc looks a function up in a profile by its assembler name, which its DWARF does not always give:
 * a C++ function with internal linkage has only its plain name there, and an inlined constructor or
 * destructor that of its unified variant, which is never compiled. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "code/debug_info.h"

/* All zeros is empty. */
struct gcc_names {
    struct map by_declaration;
    struct map
        plain_names; /* of C++ functions without a symbol, by hash: their line, or 0 if several */
    struct arena arena;
};

/* Renames the functions after their symbols, which are sorted, and remembers those names. */
MUST_CHECK struct error *gcc_names_apply(struct gcc_names *names, debug_function_vec *functions,
                                         const elf_symbol_vec *symbols);
/* `producer` is that of the frame's unit, or NULL. */
MUST_CHECK struct error *gcc_names_of_inlined(struct gcc_names *names,
                                              const struct source_frame *frame,
                                              const char *producer, const char **name);
/* Whether that gave this plain name to one C++ function and no other. */
bool gcc_names_is_unique_plain(const struct gcc_names *names, const char *name);
/* Makes a unified variant, C4 or D4, the base variant that holds the body. False for other names.
 */
bool gcc_name_make_base_variant(char *name);
void gcc_names_free(struct gcc_names *names);

/* Whether the symbol is code that was moved out of a function, so that no call enters there. */
static inline bool symbol_is_split_off(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".part.");
}
