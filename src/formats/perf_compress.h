/* Compresses a perf.data's records as 'perf record -z' does, and its attachments. */
#pragma once

#include "base/arena.h"
#include "base/output.h"

enum { PERF_COMPRESS_HIGHEST_LEVEL = 22 };

/* Set `level` and zero the rest. */
struct perf_compressor {
    int level;
    struct ZSTD_CCtx_s *zstd;
    u64 plain_size, packed_size; /* of the records so far */
};

/* Writes COMPRESSED records that hold `records`. */
MUST_CHECK struct error *perf_compress_records(struct perf_compressor *compressor,
                                               struct bytes records, struct output *file);
/* The content of PERF_FEATURE_COMPRESSED. */
void perf_compress_describe(const struct perf_compressor *compressor, struct output *feature);
/* After the last records: replaces `packed`. */
MUST_CHECK struct error *perf_compress_attachment(struct perf_compressor *compressor,
                                                  struct bytes content, u8_vec *packed);
void perf_compressor_free(struct perf_compressor *compressor);

/* Replaces `content` with what it holds, which lies in `arena`. */
MUST_CHECK struct error *perf_decompress_attachment(struct arena *arena, struct bytes *content);
