/* Fetches debug files from the servers that DEBUGINFOD_URLS names, through elfutils' client and its
 * cache. Without that variable nothing is asked. Thread-safe. */
#pragma once

#include "code/elf_file.h"

/* Gives NULL if no server has one. */
MUST_CHECK struct error *debuginfod_open(const struct elf_file *binary,
                                         struct elf_file **debug_file);
