/* Finds and opens the jitdumps and the perf map of each process: in the recording, at the path that
 * the process announced, or where JITs usually put them. */
#pragma once

#include "formats/jitdump.h"
#include "formats/perf_map.h"
#include "space/code_looks.h"
#include "space/processes.h"
#include "space/search_paths.h"

struct jit_source {
    const char *path;             /* as the process saw it, or else where it was found */
    const struct mapping *marker; /* by which the process announced a dump; may be NULL */
    bool is_attached;             /* it came from inside the recording */
    struct bytes bytes;
    struct file_view view;

    /* At most one of these is set; with neither, the announced dump is gone or unreadable. */
    struct jitdump *dump;
    bool is_map;

    bool has_usable_times; /* of a dump: they are on the recording's clock */
    struct perf_map map;
    struct bytes growth; /* of a map: struct perf_map_growth each */
    code_look_vec looks; /* of a map: at its process's code */

    u64 created;           /* it did not exist before this moment; 0 if that is not known */
    u64 whole_until;       /* code that was made later may be missing */
    bool is_snapshot;      /* of a map: it lists the code of one moment */
    bool has_lost_earlier; /* of a dump: it was created over another, which is gone */
};

typedef VEC(struct jit_source *) jit_source_vec;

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
