/* Finds and opens the jitdumps and the perf map of each process: in the recording, at the path that
 * the process announced, or where JITs usually put them. */
#pragma once

#include "space/jit_source.h"
#include "space/search_paths.h"

/* Whether there is a map among them, or with `is_map` false a dump. */
bool jit_sources_have(const jit_source_vec *sources, bool is_map);

/* Set the first three fields and zero the rest. */
struct jit_sources {
    const struct perf_file *file;
    const struct search_paths *paths;
    const struct processes *processes;
    struct map by_pid;
    struct arena arena;
};

MUST_CHECK struct error *jit_sources_of(struct jit_sources *sources, u32 pid,
                                        const jit_source_vec **found);
/* Lets the kernel take back the pages of the dumps, which stay readable. */
void jit_sources_release_memory(const struct jit_sources *sources);
void jit_sources_free(struct jit_sources *sources);
