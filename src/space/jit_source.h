/* One jitdump or perf map of a process. */
#pragma once

#include "formats/jitdump.h"
#include "formats/perf_map.h"
#include "space/code_looks.h"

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
