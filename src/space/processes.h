/* The threads and address spaces of a recording over time, from its side-band records. */
#pragma once

#include "code/runtime.h"
#include "formats/perf_file.h"
#include "formats/pt_piece.h"
#include "space/timeline.h"

/* The moments for which an answer holds: from `from` up to, not including, `until`. */
struct validity {
    u64 from, until;
};

static inline void validity_narrow(struct validity *validity, u64 moment, u64 change)
{
    if (change <= moment)
        validity->from = MAX(validity->from, change);
    else
        validity->until = MIN(validity->until, change);
}

struct mapping {
    struct address_range range;
    u64 moment, file_offset, inode;
    const char *path;
    struct build_id build_id;
    bool is_shared;
    struct module *module; /* NULL until it is needed */
};

typedef VEC(const struct mapping *) mapping_list;

/* What a process had mapped, from its fork or exec up to its next exec. */
struct space {
    u32 pid, index;
    u64 start, end;
    struct space *forked_from;
    const struct runtime *runtime; /* by its files; may be NULL */
    VEC(struct mapping) mappings;  /* executable ones, by time */
    u32_vec lasting;               /* the largest of the program and of each file of its runtime */
    struct range_timeline timeline;
    struct jit_index *jit; /* NULL until it is needed */
};

struct processes {
    VEC(struct space *) spaces;
    struct space *kernel;
    u64 last_moment;                   /* of a side-band record */
    u64 lost_in_rings, lost_by_events; /* recent perf counts a loss in both */
    u64 throttle_count;
    struct tsc_conversion from_tsc; /* to the recording's clock */
    bool has_trace;

    VEC(struct task_history) tasks;
    struct map task_by_id, runtime_by_path;
    struct interner texts;
    struct arena arena;
};

/* `processes` starts as all zeros, and must be freed even after a failure. */
MUST_CHECK struct error *processes_read(struct processes *processes, const struct perf_file *file);
void processes_free(struct processes *processes);

static inline u64 processes_lost_count(const struct processes *processes)
{
    return MAX(processes->lost_in_rings, processes->lost_by_events);
}

/* A process that the recording does not describe gets an empty space. */
MUST_CHECK struct error *processes_space(struct processes *processes, u32 pid, u64 moment,
                                         struct space **space);
/* Appends the id of each process once, in the order in which they turn up. */
MUST_CHECK struct error *processes_list_pids(const struct processes *processes, u32_vec *pids);
/* Appends all that a process ever mapped, and the anonymous code that it inherited. */
MUST_CHECK struct error *processes_mappings_of(const struct processes *processes, u32 pid,
                                               mapping_list *mappings);
/* The last that the process ran, or NULL. */
const struct runtime *processes_runtime_of(const struct processes *processes, u32 pid);
/* NULL when the recording does not say. */
const char *processes_thread_name(const struct processes *processes, u32 tid, u64 moment);

/* The mapping at an address, inherited ones included, or NULL. Narrows `validity`. */
struct mapping *space_mapping(const struct space *space, u64 address, u64 moment,
                              struct validity *validity);
