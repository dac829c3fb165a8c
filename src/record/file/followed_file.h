/* A jitdump or perf map that a process is writing. It is copied as it grows, since the process may
 * write it anew, and a map has no times but those at which it was seen to grow. */
#pragma once

#include "base/warnings.h"
#include "formats/perf_writer.h"
#include "record/file/stdio_buffer.h"

/* What the file held up to the next time that it was written anew. */
struct file_version {
    u8_vec bytes;
    VEC(struct perf_map_growth) growth;
};

/* Set the first four fields and `stream.pid`, and zero the rest. */
struct followed_file {
    enum perf_attachment_kind kind;
    u32 pid;
    const char *path;
    int fd; /* -1 while there is no file, and once it is finished */
    struct stdio_buffer stream;

    VEC(struct file_version) versions;
    u64 checked_at, written_until;
    u64 inherited; /* how much of the first version an earlier process wrote */
    u8_vec pending;
    u64 pending_at; /* the file's size when `pending` was read */
};

MUST_CHECK struct error *followed_file_poll(struct followed_file *file);
/* Takes over `fd`, a file that has taken the place of the one so far, if there was one. */
MUST_CHECK struct error *followed_file_replace(struct followed_file *file, int fd);
/* Gives up what only a live process needs. */
void followed_file_finish(struct followed_file *file);
/* Adds to `count` how many files it attached. */
MUST_CHECK struct error *followed_file_attach(struct followed_file *file,
                                              struct perf_writer *writer, struct warnings *warnings,
                                              u32 *count);
void followed_file_free(struct followed_file *file);
