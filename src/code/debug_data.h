/* .gnu_debugdata: a small ELF file of symbols, packed into a stripped binary by Fedora and others.
 */
#pragma once

#include "code/elf_file.h"

/* All zeros is none. */
struct debug_data {
    struct elf_file *file; /* NULL if the binary has none */
    u8_vec image;
};

MUST_CHECK struct error *debug_data_open(const struct elf_file *binary, struct debug_data *data);
void debug_data_close(struct debug_data *data);
