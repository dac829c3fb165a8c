/* A perf map: one line of "START SIZE name" for each JIT function, with hexadecimal numbers and no
 * times. */
#pragma once

#include "base/warnings.h"

struct perf_map_entry {
    u64 address, size;
    const char *name;
};

struct perf_map {
    VEC(struct perf_map_entry) entries; /* in the file's order, so a later one is newer */
    u64 bad_lines;                      /* skipped, with a warning */
    bool lacks_last_newline;            /* the last entry is kept, but its name may be cut */
    struct arena names;
};

/* Copies what it needs. `name` is for messages. Fails only when memory runs out, and `map` must be
 * freed either way. */
MUST_CHECK struct error *perf_map_parse(const char *name, struct bytes bytes,
                                        struct warnings *warnings, struct perf_map *map);
void perf_map_free(struct perf_map *map);
