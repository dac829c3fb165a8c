/* The fast way through a line of branch records, which are nearly all of perf script's text. */
#pragma once

#include "formats/script_parser.h"

/* Reads records from `*text`, the start of a word, and moves it to the first word that it left, or
 * to the newline. It leaves whatever is unusual, and everything on a processor without AVX2. */
u32 script_branches_read(const char **text, struct branch_record *branches, u32 capacity);
