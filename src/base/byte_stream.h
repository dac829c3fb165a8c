/* Reads a file, a pipe or standard input once from start to end, undoing gzip or zstd. */
#pragma once

#include "base/file.h"

struct byte_stream;

/* "-" is standard input. Borrows the path. */
MUST_CHECK struct error *byte_stream_open(const char *path, struct byte_stream **input);
void byte_stream_close(struct byte_stream *input);
DEFINE_OWNED(byte_stream, byte_stream_close);

/* The path, or "standard input". */
const char *byte_stream_name(const struct byte_stream *input);
/* The first bytes of the content, at least 8 unless it is shorter. Only before the first read. */
struct bytes byte_stream_start(const struct byte_stream *input);
/* Fills the buffer; `*size` is less than `capacity` only at the end. */
MUST_CHECK struct error *byte_stream_read(struct byte_stream *input, void *buffer, size_t capacity,
                                          size_t *size);
/* Goes back to the start. The first call comes before any read, and copies whatever is not a plain
 * file into a nameless temporary one. */
MUST_CHECK struct error *byte_stream_rewind(struct byte_stream *input);
/* How much of the file has been read, and its size. False for a pipe. */
bool byte_stream_progress(const struct byte_stream *input, u64 *done, u64 *total);
/* Maps the whole content, in place of reading it. Unless that is a plain file, it passes through a
 * nameless temporary file, so that it takes no memory. The view outlives the input. */
MUST_CHECK struct error *byte_stream_view(struct byte_stream *input, struct file_view *view);
