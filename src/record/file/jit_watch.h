/* Follows the processes that run generated code: their jitdumps, their perf maps and, where only a
 * map may describe it, the code itself. */
#pragma once

#include "formats/perf_record.h"
#include "record/file/code_watch.h"
#include "record/file/followed_file.h"

struct jit_process {
    u32 pid, inner_pid; /* the latter as the process knows itself */
    int tmp;            /* its /tmp, when that is not ours */
    u64 exit_time;      /* of its first thread, or 0 */
    bool has_ended;
    struct followed_file map;
    VEC(struct followed_file) dumps;
    struct code_watch code;
};

struct jit_watch {
    VEC(struct jit_process) processes;
    struct map process_by_pid; /* an index plus one, or 0 */
    struct map start_by_pid;   /* by the wall clock */
    struct map finished_maps;  /* by inode and time */
    u64 started;
    size_t undumped_count; /* of live processes without a dump */
    struct arena arena;
};

struct jit_watch jit_watch_start(void);
void jit_watch_free(struct jit_watch *watch);

/* A process that was running before the recording. */
MUST_CHECK struct error *jit_watch_add_attached(struct jit_watch *watch, u32 pid);
/* An executable mapping that is no binary. */
MUST_CHECK struct error *jit_watch_add_memory(struct jit_watch *watch,
                                              const struct perf_mmap *mmap);
/* Takes over `fd`. */
MUST_CHECK struct error *jit_watch_add_dump(struct jit_watch *watch, u32 pid, const char *path,
                                            int fd);
/* `type` is PERF_RECORD_FORK or PERF_RECORD_EXIT. */
MUST_CHECK struct error *jit_watch_add_task(struct jit_watch *watch, u32 type,
                                            const struct perf_task *task);
/* Only needed while `undumped_count` is not 0. */
MUST_CHECK struct error *jit_watch_add_sample(struct jit_watch *watch,
                                              const struct perf_sample *sample);
MUST_CHECK struct error *jit_watch_poll(struct jit_watch *watch);
/* Also looks in `jit_folder`, unless that is NULL, for dumps that no process announced. */
MUST_CHECK struct error *jit_watch_attach(struct jit_watch *watch, const char *jit_folder,
                                          struct perf_writer *writer, struct warnings *warnings,
                                          u32 *count);
