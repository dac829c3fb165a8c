/* Names by address. All zeros is an empty table. Add symbols, then seal it, then look up. */
#pragma once

#include "base/arena.h"
#include "code/elf_file.h"

struct symbol {
    const char *name; /* NULL: there is none */
    u64 start, size;
};

struct ranked_symbol {
    struct symbol symbol;
    u32 rank;      /* of several names for one address, the highest is kept */
    bool is_label; /* its size is only a limit: it ends at the next symbol */
};

struct symbol_table {
    VEC(struct ranked_symbol) symbols;
    struct arena names;
};

/* The code symbols of both of the file's tables. The names stay the file's. */
MUST_CHECK struct error *symbol_table_add_elf(struct symbol_table *table,
                                              const struct elf_file *file);
/* The text of /proc/kallsyms. */
MUST_CHECK struct error *symbol_table_add_kallsyms(struct symbol_table *table, struct bytes text);
MUST_CHECK struct error *symbol_table_seal(struct symbol_table *table);
struct symbol symbol_table_find(const struct symbol_table *table, u64 address);
void symbol_table_free(struct symbol_table *table);
