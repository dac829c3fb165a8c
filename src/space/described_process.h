/* A machine for one process that is known by a list of mappings and not by a recording: a live
 * process, or one in a debugger's trace bundle. Ask it about moment 0. */
#pragma once

#include "base/output.h"
#include "space/machine.h"

/* All zeros is none. */
struct described_process {
    struct machine *machine;
    struct space *space;
    struct perf_file *file;
    struct output records;
};

/* The mappings need their path, addresses and file offset; PROT_EXEC and `pid` are implied. */
MUST_CHECK struct error *described_process_open(struct described_process *process, u32 pid,
                                                const struct perf_mmap *mappings, size_t count,
                                                const struct search_paths *paths,
                                                struct warnings *warnings);
/* The executable mappings that a process on this machine has now. */
MUST_CHECK struct error *described_process_open_live(struct described_process *process, u32 pid,
                                                     const struct search_paths *paths,
                                                     struct warnings *warnings);
void described_process_close(struct described_process *process);
