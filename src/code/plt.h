/* Names the stubs of the procedure linkage table, which have no symbols: "puts@plt". */
#pragma once

#include "code/symbol_table.h"

/* `functions` is sealed; it names the stubs that an ifunc resolver fills in. */
MUST_CHECK struct error *plt_add_symbols(struct symbol_table *stubs, const struct elf_file *file,
                                         const struct symbol_table *functions);
