/* --gdb-jit: stops at __jit_debug_register_code in every thread, library and child of the target,
 * as a debugger does, and describes each object in a jitdump that the recording keeps. */
#pragma once

#include "kernel/target.h"
#include "record/file/recording.h"

struct gdb_jit_watch;

/* Takes the target under ptrace while its command is still held, and reaps that command. */
MUST_CHECK struct error *gdb_jit_watch_open(struct target *target, struct recording *recording,
                                            struct warnings *warnings,
                                            struct gdb_jit_watch **watch);
/* Call it just before target_start(), which would wait for ever for a command that is traced. */
MUST_CHECK struct error *gdb_jit_watch_start(struct gdb_jit_watch *watch);

/* Threads wait until they are served, so call this whenever the descriptor is readable. */
int gdb_jit_watch_fd(const struct gdb_jit_watch *watch);
MUST_CHECK struct error *gdb_jit_watch_serve(struct gdb_jit_watch *watch);

/* Warns if nothing was found. */
void gdb_jit_watch_conclude(const struct gdb_jit_watch *watch);
/* Leaves whatever still runs as it was found, and completes the dumps. */
void gdb_jit_watch_close(struct gdb_jit_watch *watch);
