/* Finds the separate debug file of a binary, where distributions and objcopy put it. */
#pragma once

#include "base/warnings.h"
#include "code/elf_file.h"

/* Looks by build id and by .gnu_debuglink, under `sysroot` ("" for none) and beside the binary.
 * Gives NULL when there is none; one that belongs to another build is reported and passed over. */
MUST_CHECK struct error *debug_file_open(const struct elf_file *binary, const char *sysroot,
                                         struct warnings *warnings, struct elf_file **debug_file);

/* Whether it came with the system's packages. */
static inline bool debug_file_is_of_system(const struct elf_file *file)
{
    return starts_with(file->path, "/usr/lib/debug/");
}
