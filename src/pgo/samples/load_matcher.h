/* Decides which of the profiled binaries a recorded mapping is: by build id, else by name. */
#pragma once

#include "base/output.h"
#include "formats/perf_record.h"
#include "pgo/samples/load_map.h"

/* What the recordings have shown of one binary. */
struct binary_sighting {
    bool is_mapped;
    bool is_certain;             /* every such mapping had its build id */
    struct build_id other_build; /* of a mapping with its name */
};

/* Set the first three fields and leave the rest zero. */
struct load_matcher {
    struct binary_list binaries;
    const struct profgen_settings *settings;
    struct output *listing; /* for --show-mmap-events */

    VEC(struct binary_sighting) sightings;
    struct interner other_paths; /* of the code that is none of the binaries */
    struct interner opened_paths;
    u32_vec binary_by_path;
};

MUST_CHECK struct error *load_matcher_match(struct load_matcher *matcher,
                                            const struct perf_mmap *mmap, struct load_event *event);
void load_matcher_free(struct load_matcher *matcher);

static inline struct binary_sighting load_matcher_sighting(const struct load_matcher *matcher,
                                                           size_t binary)
{
    return binary < matcher->sightings.count ? matcher->sightings.items[binary]
                                             : (struct binary_sighting){0};
}

static inline struct load_event load_event_of_comm(const struct perf_comm *comm)
{
    /* A fork from itself only tells which process a thread is in. */
    return (struct load_event){comm->is_exec ? LOAD_EXEC : LOAD_FORK, comm->pid, comm->tid,
                               .parent_pid = comm->pid};
}

static inline struct load_event load_event_of_fork(const struct perf_task *task)
{
    return (struct load_event){LOAD_FORK, task->pid, task->tid, .parent_pid = task->parent_pid};
}
