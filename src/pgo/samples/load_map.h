/* Where each process has the profiled binaries right now. Events come in the order of time. */
#pragma once

#include "pgo/binary/profiled_binary.h"

#define NO_BINARY UINT32_MAX

enum load_event_kind {
    LOAD_NOTHING,
    LOAD_CODE,        /* of `binary`, or of another file if that is NO_BINARY */
    LOAD_KERNEL,      /* `binary` is the kernel; `file_offset` holds the link address of `start` */
    LOAD_WRONG_BUILD, /* of `binary` */
    LOAD_EXEC,
    LOAD_FORK, /* of a process or a thread */
};

struct load_event {
    enum load_event_kind kind;
    u32 pid, tid, parent_pid, binary;
    u64 start, size, file_offset;
};

/* A run-time address minus `bias` is a link-time address. */
struct load {
    u64 start, end, bias;
    u32 binary, pid;
};
typedef VEC(struct load) load_vec; /* by address, and disjoint */

struct process_loads {
    u32 pid;
    load_vec loads;
};

enum binary_state { BINARY_NOT_SEEN, BINARY_IN_PROCESSES, BINARY_IS_KERNEL };

/* Set the first three fields and leave the rest zero. */
struct load_map {
    struct binary_list binaries;
    i64 only_pid;
    bool assumes_link_address; /* for a binary that no event has named yet */

    VEC(struct process_loads) processes;
    struct map process_by_id; /* of a process or a thread */
    load_vec anywhere;        /* for samples that do not name their process */
    u8_vec states;            /* an enum binary_state for each binary */
};

MUST_CHECK struct error *load_map_apply(struct load_map *map, const struct load_event *event);
void load_map_free(struct load_map *map);

/* NULL when no event has named it. The pointer holds until the next event. */
const struct process_loads *load_map_process(const struct load_map *map, u32 pid_or_tid);

/* Translates the addresses of one sample for one binary. It remembers the last stretch of addresses
 * that it looked up. */
struct load_window {
    u64 start, size, bias;
    bool is_mapped;
    bool is_all; /* no code of the binary lies outside this stretch */
    u32 binary;
    const load_vec *loads;
};

/* `process` may be NULL. */
struct load_window load_map_window(const struct load_map *map, const struct process_loads *process,
                                   u32 binary);
struct load_window load_window_moved(struct load_window window, u64 address);

static inline code_offset load_window_instruction(struct load_window *window,
                                                  const struct instruction_map *code, u64 address)
{
    if (UNLIKELY(address - window->start >= window->size)) {
        if (window->is_all)
            return EXTERNAL;
        *window = load_window_moved(*window, address);
    }
    return window->is_mapped ? instruction_at(code, address - window->bias) : EXTERNAL;
}
