/* Keeps a recording up to date with a process's mappings when the kernel does not report
 * them. All zeros knows of none. */
#pragma once

#include "kernel/proc_maps.h"
#include "record/chore.h"
#include "record/recording.h"

struct known_mappings {
    struct proc_maps maps;
    struct chore looking;
};

/* Records the executable mappings that are new, as of `time`; with `wants_data`, those of any file
 * too. `tid` is any live thread of the process. */
MUST_CHECK struct error *known_mappings_update(struct known_mappings *known,
                                               struct recording *recording, pid_t pid, pid_t tid,
                                               u64 time, bool wants_data);
/* Whether another update would keep their cost to a small share of the time. */
bool known_mappings_are_due(const struct known_mappings *known, u64 now);
bool known_mappings_have_code_at(const struct known_mappings *known, u64 address);
void known_mappings_free(struct known_mappings *known);

/* The engine's own mapping is no part of the program. */
static inline bool mapping_is_code_cache(const char *path)
{
    return starts_with(path, "/memfd:perfloom-cache");
}
