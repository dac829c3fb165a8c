/* The coverage of source lines, functions and branches, from a profile of exact counts. */
#pragma once

#include "report/profile/profile.h"

/* In the order in which a file lists them. */
enum covered_kind { COVERED_FUNCTION, COVERED_BRANCH, COVERED_LINE };

struct covered {
    const char *file;
    enum covered_kind kind;
    u32 line;
    const char *function; /* its linkage name, for COVERED_FUNCTION */
    u64 count;
    u64 taken;    /* of a branch */
    u32 sequence; /* the order in which they were found */
};

/* All zeros is empty. */
struct source_coverage {
    VEC(struct covered) all; /* by file, kind and line */
    struct interner texts;
};

/* Of all the code of the binaries that ran and have debug information. */
MUST_CHECK struct error *source_coverage_make(struct source_coverage *coverage,
                                              const struct profile *profile,
                                              struct warnings *warnings);
void source_coverage_free(struct source_coverage *coverage);
