#include "formats/perf_compress.h"

#include <zstd.h>

#include "base/expansion.h"
#include "formats/perf_format.h"

enum {
    /* perf fails on a record that ends inside a block, so even data that grows must fit in one. */
    PIECE_SIZE = 63 << 10,
    /* perf makes this much room for what one record holds. */
    STATED_BUFFER_SIZE = 128 << 10,
    METHOD_ZSTD = 1,
    /* They are compressed after the program has been measured, when time matters less. */
    LEAST_ATTACHMENT_LEVEL = 6,
};

static struct error *start(struct perf_compressor *compressor)
{
    if (compressor->zstd)
        return NULL;
    TRY_ALLOC(compressor->zstd = ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, compressor->level);
    return NULL;
}

static struct error *cannot_compress(size_t result)
{
    return error_new("cannot compress the recording: %s", ZSTD_getErrorName(result));
}

struct error *perf_compress_records(struct perf_compressor *compressor, struct bytes records,
                                    struct output *file)
{
    TRY(start(compressor));
    for (size_t done = 0; done < records.size; done += PIECE_SIZE) {
        struct perf_event_header header = {.type = PERF_RECORD_COMPRESSED};
        u8 packed[UINT16_MAX - sizeof header];
        ZSTD_inBuffer in = {records.data + done, MIN(records.size - done, (size_t)PIECE_SIZE), 0};
        ZSTD_outBuffer out = {packed, sizeof packed, 0};
        size_t left = ZSTD_compressStream2(compressor->zstd, &out, &in, ZSTD_e_flush);
        if (left)
            return cannot_compress(left);
        header.size = (u16)(sizeof header + out.pos);
        output_write(file, &header, sizeof header);
        output_write(file, packed, out.pos);
        compressor->plain_size += in.size;
        compressor->packed_size += header.size;
    }
    return NULL;
}

void perf_compress_describe(const struct perf_compressor *compressor, struct output *feature)
{
    u64 packed_size = MAX(compressor->packed_size, 1);
    output_u32(feature, 0); /* the version */
    output_u32(feature, METHOD_ZSTD);
    output_u32(feature, (u32)compressor->level);
    output_u32(feature, (u32)((compressor->plain_size + packed_size / 2) / packed_size));
    output_u32(feature, STATED_BUFFER_SIZE);
}

struct error *perf_compress_attachment(struct perf_compressor *compressor, struct bytes content,
                                       u8_vec *packed)
{
    TRY(start(compressor));
    ZSTD_CCtx_reset(compressor->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, true);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel,
                           MAX(compressor->level, LEAST_ATTACHMENT_LEVEL));
    packed->count = 0;
    TRY(vec_reserve(packed, ZSTD_compressBound(content.size)));
    size_t size = ZSTD_compress2(compressor->zstd, packed->items, packed->capacity, content.data,
                                 content.size);
    if (ZSTD_isError(size))
        return cannot_compress(size);
    packed->count = size;
    return NULL;
}

void perf_compressor_free(struct perf_compressor *compressor)
{
    ZSTD_freeCCtx(compressor->zstd);
}

struct error *perf_decompress_attachment(struct arena *arena, struct bytes *content)
{
    u64 size = ZSTD_getFrameContentSize(content->data, content->size);
    if (size >= ZSTD_CONTENTSIZE_ERROR || expands_too_far(content->size, size))
        return error_new("its compressed form is damaged");
    u8 *plain;
    TRY_ALLOC(plain = arena_alloc(arena, size + 1));
    if (ZSTD_decompress(plain, size, content->data, content->size) != size)
        return error_new("its compressed form is damaged");
    *content = (struct bytes){plain, size};
    return NULL;
}
