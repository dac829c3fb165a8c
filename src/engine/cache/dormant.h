/* What a cache keeps of one process for the next that runs the same program: the fragments of each
 * file, which wake when that file is first run again, wherever it lies then. Nothing is taken on
 * trust: each page must hold the bytes that they were made from. All zeros is none. */
#pragma once

#include "engine/cache/code_view.h"
#include "engine/cache/linker.h"

struct dormant_code {
    VEC(struct dormant_file) files;
};

/* Empties the linker, and takes pages from the view, whose process is gone. `is_kept` says whether
 * enough of the code will be of use again. */
MUST_CHECK struct error *dormant_code_keep(struct dormant_code *dormant,
                                           struct cache_linker *linker, struct code_view *view,
                                           bool *is_kept);
/* Wakes the file that lies at the address, if it is one of them. */
MUST_CHECK struct error *dormant_code_wake(struct dormant_code *dormant,
                                           struct cache_linker *linker, struct code_view *view,
                                           const struct tracee *tracee, u64 address);
void dormant_code_free(struct dormant_code *dormant);
