/* Where a history gets its code and its names: kept bytes first, then the live process or the
 * module that was mapped. */
#pragma once

#include "formats/kept_code.h"
#include "formats/pt_piece.h"
#include "space/described_process.h"

struct history_process {
    u32 pid;
    struct pt_setup setup;
    /* The program's own bytes, with no breakpoints in them. Returns how many it got. */
    size_t (*read)(void *context, u64 address, void *buffer, size_t size);
    void *context;
    const struct kept_code *kept; /* is asked first; may be NULL */
};

/* Either `machine` is set, or there is a described process for each pid. */
struct history_code {
    struct perf_file *file;
    struct machine *machine;
    bool times_are_moments; /* the trace's own times can be used to ask the machine */
    struct kept_code stored;
    struct map described_by_pid;
    struct history_process live;
    struct search_paths paths;
};

#define LATEST_MOMENT (UINT64_MAX - 1)

/* A process at a moment. */
struct code_context {
    u32 pid;
    u64 moment;
    bool avoids_live_memory;
};

struct code_place {
    struct machine *machine;
    struct place place;
};

/* Adds an empty one, for the caller to open. */
MUST_CHECK struct error *history_code_add_process(struct history_code *code, u32 pid,
                                                  struct described_process **process);
void history_code_free(struct history_code *code);

MUST_CHECK struct error *history_code_space(struct history_code *code, struct code_context context,
                                            struct machine **machine, struct space **space);
/* Both narrow `validity`. */
MUST_CHECK struct error *history_code_locate(struct history_code *code, struct code_context context,
                                             u64 address, struct validity *validity,
                                             struct code_place *found);
/* Appends up to `size` bytes: fewer where no more are known. */
MUST_CHECK struct error *history_code_read(struct history_code *code, struct code_context context,
                                           u64 address, size_t size, struct validity *validity,
                                           u8_vec *bytes);
/* Only from files and kept code. Returns how much it got. */
size_t history_code_copy(struct history_code *code, struct code_context context, u64 address,
                         void *buffer, size_t size);
