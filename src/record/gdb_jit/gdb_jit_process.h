/* One process that --gdb-jit watches: its breakpoints, its JITs' lists and the dump that they fill.
 * A call that takes a thread needs a stopped one of that process. */
#pragma once

#include "code/gdb_jit_list.h"
#include "kernel/tracee.h"
#include "record/file/recording.h"
#include "record/gdb_jit/gdb_jit_sites.h"

/* What all watched processes share. */
struct gdb_jit_session {
    struct recording *recording;
    struct warnings *warnings;
    struct live_symbols finder;
    bool has_found_hook, has_found_object;
};

/* Set the first two fields; the rest starts as zero. */
struct gdb_jit_process {
    struct gdb_jit_session *session;
    pid_t pid;

    bool is_scanned;
    live_symbol_vec sites;
    VEC(struct gdb_jit_list) lists;
    struct perfloom_jit *dump; /* made for the first object */
};

/* Puts breakpoints in the modules that are new. */
MUST_CHECK struct error *gdb_jit_process_scan(struct gdb_jit_process *process,
                                              const struct tracee *thread);
/* If one of the breakpoints has stopped the thread: says which kind, steps it past, and clears its
 * signal. Otherwise gives SITE_NONE. */
MUST_CHECK struct error *gdb_jit_process_take_trap(const struct gdb_jit_process *process,
                                                   struct tracee *thread,
                                                   enum gdb_jit_site_kind *kind);
/* Takes in what has changed in the lists. */
MUST_CHECK struct error *gdb_jit_process_update(struct gdb_jit_process *process,
                                                const struct tracee *thread);
/* Whether the thread has run into a breakpoint whose signal it has yet to report. */
bool gdb_jit_process_owes_trap(const struct gdb_jit_process *process, const struct tracee *thread);
/* This one's thread may be running. */
MUST_CHECK struct error *gdb_jit_process_remove_breakpoints(const struct gdb_jit_process *process,
                                                            const struct tracee *thread);
/* After an exec. The dump goes on. */
void gdb_jit_process_forget(struct gdb_jit_process *process);
void gdb_jit_process_free(struct gdb_jit_process *process);
