/* Gathers what a recording needs besides its records: build ids, jitdumps, perf maps, the vdso, and
 * binaries that only the process can reach. Files are opened as soon as a record names them, since
 * a process may delete them or take its namespace with it. */
#pragma once

#include "base/warnings.h"
#include "formats/perf_record.h"
#include "formats/perf_writer.h"

struct kept_files;

MUST_CHECK struct error *kept_files_create(struct perf_writer *writer, struct warnings *warnings,
                                           struct kept_files **kept);
void kept_files_close(struct kept_files *kept);

MUST_CHECK struct error *kept_files_observe(struct kept_files *kept,
                                            const struct perf_record *record);
MUST_CHECK struct error *kept_files_observe_sample(struct kept_files *kept,
                                                   const struct perf_sample *sample);
MUST_CHECK struct error *kept_files_poll(struct kept_files *kept);
/* Takes over `fd`. */
MUST_CHECK struct error *kept_files_add(struct kept_files *kept, enum perf_attachment_kind kind,
                                        u32 pid, const char *path, int fd);
/* Also looks in `jit_folder`, unless that is NULL, for dumps that no process announced. */
MUST_CHECK struct error *kept_files_attach(struct kept_files *kept, const char *jit_folder,
                                           u32 *jit_file_count);
