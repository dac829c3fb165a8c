/* The fast way through a line of branch records, which are nearly all of perf script's text. */
#pragma once

#include "base/common.h"

enum { SCRIPT_PADDING = 64 }; /* readable bytes that must follow a text */

struct branch_record {
    u64 from, to;
};

/* Reads records from `*text`, the start of a word, and moves it to the first word that it left, or
 * to the newline. It leaves a line with anything unusual, and everything on a processor without
 * AVX2. */
u32 script_branches_read(const char **text, struct branch_record *branches, u32 capacity);
