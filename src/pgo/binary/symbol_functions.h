/* The functions of a binary as linkers and BOLT see them: by their symbols, without DWARF. */
#pragma once

#include "base/output.h"
#include "code/symbol_table.h"
#include "pgo/binary/instruction_map.h"

struct symbol_function {
    code_offset start, end;
    u32 position; /* in the symbol table */
    const char *name;
    const char *file; /* the source of a local symbol, or NULL */
    /* From 1, among the local symbols of that name, and among those of that name and file. */
    u32 number, number_in_file;
    bool is_stub; /* of the PLT, and named after its target */
};

/* All zeros is empty. */
struct symbol_functions {
    /* By address. Of a function's several names, the first in the symbol table comes last. */
    VEC(struct symbol_function) all;
    struct arena names;
};

/* `owner` holds the symbol table of `file`. */
MUST_CHECK struct error *symbol_functions_read(struct symbol_functions *functions,
                                               const struct elf_file *file,
                                               const struct elf_file *owner,
                                               const struct instruction_map *code);
void symbol_functions_free(struct symbol_functions *functions);

/* NULL when there is none. */
static inline const struct symbol_function *
symbol_function_at(const struct symbol_functions *functions, code_offset offset)
{
    const struct symbol_function *function = vec_floor(&functions->all, start, offset);
    return function && offset < function->end ? function : NULL;
}

/* NAME, NAME@PLT or NAME/1, or `with_file` NAME/FILE/1, with BOLT's escapes. */
void symbol_function_write_bolt_name(const struct symbol_function *function, bool with_file,
                                     struct output *output);
