/* Follows the perf map of one process. A map has no times, so noting when it grew is the only way
 * to tell which function had a reused address. */
#pragma once

#include <time.h>

#include "base/vec.h"
#include "formats/perf_format.h"

struct map_watch {
    u32 pid;
    u32 inner_pid; /* as the process knows itself */
    int folder;    /* its /tmp, when that is not ours */
    int fd;
    u64 checked_at;
    VEC(struct perf_map_growth) growth;
};

/* Call it while the process is alive, if it may be in a namespace. */
struct map_watch map_watch_start(u32 pid);
/* A map that was last written before `not_before` is left over from another process. */
MUST_CHECK struct error *map_watch_poll(struct map_watch *watch, time_t not_before);
void map_watch_free(struct map_watch *watch);
