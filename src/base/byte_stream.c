#include "base/byte_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/expansion.h"

enum { RAW_CAPACITY = 128 * 1024, START_SIZE = 8 };
enum encoding { PLAIN, GZIP, ZSTD };

struct byte_stream {
    const char *name;
    int fd;
    enum encoding encoding;
    bool is_whole_file; /* `fd` holds the content, from its start */
    z_stream gzip;
    ZSTD_DStream *zstd;
    bool in_frame;   /* the compressed data may not end here */
    u64 packed_size; /* how much has been decompressed */

    u8 start[START_SIZE]; /* content that was read ahead */
    size_t start_size, start_used;
    size_t raw_size, raw_used;
    u8 raw[RAW_CAPACITY];
};

static struct error *read_fully(struct byte_stream *input, u8 *buffer, size_t capacity,
                                size_t *size)
{
    for (*size = 0; *size < capacity;) {
        ssize_t count = read(input->fd, buffer + *size, capacity - *size);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return error_system(errno, "cannot read %s", input->name);
        *size += (size_t)MAX(count, 0);
    }
    return NULL;
}

static struct error *inflate_some(struct byte_stream *input, ZSTD_inBuffer *from,
                                  ZSTD_outBuffer *to)
{
    z_stream *stream = &input->gzip;
    stream->next_in = (u8 *)from->src + from->pos;
    stream->avail_in = (uInt)(from->size - from->pos);
    stream->next_out = (u8 *)to->dst + to->pos;
    stream->avail_out = (uInt)MIN(to->size - to->pos, (size_t)UINT32_MAX);
    int status = inflate(stream, Z_NO_FLUSH);
    from->pos = (size_t)(stream->next_in - (const u8 *)from->src);
    to->pos = (size_t)(stream->next_out - (u8 *)to->dst);
    input->in_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        status = inflateReset(stream); /* another member may follow */
    if (status == Z_OK || status == Z_BUF_ERROR)
        return NULL;
    return error_new("%s: damaged gzip data: %s", input->name,
                     stream->msg ? stream->msg : zError(status));
}

static struct error *decompress_some(struct byte_stream *input, ZSTD_inBuffer *from,
                                     ZSTD_outBuffer *to)
{
    if (input->encoding == GZIP)
        return inflate_some(input, from, to);
    size_t status = ZSTD_decompressStream(input->zstd, to, from);
    input->in_frame = status != 0;
    if (ZSTD_isError(status))
        return error_new("%s: damaged zstd data: %s", input->name, ZSTD_getErrorName(status));
    return NULL;
}

static struct error *decompress(struct byte_stream *input, ZSTD_outBuffer *to)
{
    while (to->pos < to->size) {
        if (input->raw_used == input->raw_size) {
            input->raw_used = 0;
            TRY(read_fully(input, input->raw, RAW_CAPACITY, &input->raw_size));
        }
        if (!input->raw_size && !input->in_frame)
            break;
        ZSTD_inBuffer from = {input->raw, input->raw_size, input->raw_used};
        size_t before = to->pos;
        TRY(decompress_some(input, &from, to));
        input->packed_size += from.pos - input->raw_used;
        input->raw_used = from.pos;
        if (!input->raw_size && to->pos == before && input->in_frame)
            return error_remedy(error_new("%s: the compressed data ends early", input->name),
                                "to use what there is, decompress it into a pipe");
    }
    return NULL;
}

struct error *byte_stream_read(struct byte_stream *input, void *buffer, size_t capacity,
                               size_t *size)
{
    size_t ahead = MIN(capacity, input->start_size - input->start_used), rest;
    memcpy(buffer, input->start + input->start_used, ahead);
    input->start_used += ahead;
    if (input->encoding == PLAIN) {
        TRY(read_fully(input, (u8 *)buffer + ahead, capacity - ahead, &rest));
        *size = ahead + rest;
        return NULL;
    }
    ZSTD_outBuffer to = {buffer, capacity, ahead};
    TRY(decompress(input, &to));
    *size = to.pos;
    return NULL;
}

static struct error *detect_encoding(struct byte_stream *input)
{
    TRY(read_fully(input, input->start, START_SIZE, &input->start_size));
    u32 magic = load_u32(input->start);
    if (magic == ZSTD_MAGICNUMBER ||
        (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
        TRY_ALLOC(input->zstd = ZSTD_createDStream());
        input->encoding = ZSTD;
    } else if ((magic & 0xffffff) == 0x088b1f) {
        TRY_ALLOC(inflateInit2(&input->gzip, MAX_WBITS + 16) == Z_OK);
        input->encoding = GZIP;
    } else {
        return NULL;
    }
    memcpy(input->raw, input->start, input->start_size);
    input->raw_size = input->start_size;
    ZSTD_outBuffer to = {input->start, START_SIZE, 0};
    TRY(decompress(input, &to));
    input->start_size = to.pos;
    return NULL;
}

struct error *byte_stream_open(const char *path, struct byte_stream **input)
{
    OWNED(byte_stream) result = NULL;
    TRY_ALLOC(result = calloc(1, sizeof *result));
    bool is_standard = same_text(path, "-");
    result->name = is_standard ? "standard input" : path;
    result->fd =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (result->fd < 0)
        return error_system(errno, "cannot open %s", result->name);
    TRY(detect_encoding(result));
    *input = TAKE(result);
    return NULL;
}

void byte_stream_close(struct byte_stream *input)
{
    if (!input)
        return;
    if (input->encoding == GZIP)
        inflateEnd(&input->gzip);
    ZSTD_freeDStream(input->zstd);
    fd_close(&input->fd);
    free(input);
}

const char *byte_stream_name(const struct byte_stream *input)
{
    return input->name;
}

struct bytes byte_stream_start(const struct byte_stream *input)
{
    return (struct bytes){input->start, input->start_size};
}

bool byte_stream_progress(const struct byte_stream *input, u64 *done, u64 *total)
{
    struct stat status;
    if (fstat(input->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *done = (u64)lseek(input->fd, 0, SEEK_CUR);
    *total = (u64)status.st_size;
    return true;
}

static struct error *copy_to(struct byte_stream *input, int fd)
{
    AUTO_FREE u8 *buffer = NULL;
    TRY_ALLOC(buffer = malloc(RAW_CAPACITY));
    for (size_t size = RAW_CAPACITY, copied = 0; size == RAW_CAPACITY; copied += size) {
        TRY(byte_stream_read(input, buffer, RAW_CAPACITY, &size));
        if (input->encoding != PLAIN && expands_too_far(input->packed_size, copied))
            return error_remedy(
                error_new("%s expands to more than %d times its size", input->name, MAX_EXPANSION),
                "if that is right, decompress it first");
        TRY(temporary_copy_append(input->name, fd, (struct bytes){buffer, size}));
    }
    return NULL;
}

static bool is_plain_file(const struct byte_stream *input)
{
    struct stat status;
    return input->encoding == PLAIN && fstat(input->fd, &status) == 0 && S_ISREG(status.st_mode);
}

struct error *byte_stream_rewind(struct byte_stream *input)
{
    if (!input->is_whole_file &&
        (!is_plain_file(input) || lseek(input->fd, 0, SEEK_CUR) != (off_t)input->start_size)) {
        AUTO_CLOSE int copy = -1;
        TRY(temporary_copy_create(input->name, &copy));
        TRY(copy_to(input, copy));
        if (input->encoding == GZIP)
            inflateEnd(&input->gzip);
        input->encoding = PLAIN;
        fd_close(&input->fd);
        input->fd = copy;
        copy = -1;
    }
    input->is_whole_file = true;
    input->start_used = 0;
    lseek(input->fd, (off_t)input->start_size, SEEK_SET);
    return NULL;
}

struct error *byte_stream_view(struct byte_stream *input, struct file_view *view)
{
    TRY(byte_stream_rewind(input));
    lseek(input->fd, 0, SEEK_SET);
    return file_view_from_fd(input->fd, input->name, view);
}
