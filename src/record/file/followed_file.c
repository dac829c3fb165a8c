#include "record/file/followed_file.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "formats/jitdump_record.h"

/* A dump is attached from its file. Its copy serves only if that is written anew. */
enum { LARGEST_DUMP_COPY = 32 << 20, COMPARED = 256 };

static bool is_map(const struct followed_file *file)
{
    return file->kind == PERF_ATTACHMENT_PERF_MAP;
}

static bool holds(int fd, u64 offset, const u8 *bytes, size_t size)
{
    u8 present[COMPARED];
    return !size || (pread(fd, present, size, (off_t)offset) == (ssize_t)size &&
                     memcmp(present, bytes, size) == 0);
}

/* A dump that is grown ahead of use is filled in later, and cut back at the end. */
static bool was_written_anew(const struct followed_file *file, const u8_vec *copy, u64 size)
{
    for (u64 at = size; at < copy->count; at++)
        if (copy->items[at])
            return true;
    size_t compared = MIN(copy->count, (size_t)(is_map(file) ? COMPARED : JITDUMP_HEADER_SIZE));
    if (!compared || !copy->items[0])
        return false;
    size_t tail = copy->count - compared;
    return !holds(file->fd, 0, copy->items, compared) ||
           (is_map(file) && !holds(file->fd, tail, copy->items + tail, compared));
}

/* libperfloom-jit neither buffers nor truncates. */
static bool needs_no_copy(const struct followed_file *file, const u8_vec *copy)
{
    struct jitdump_reader reader;
    return !is_map(file) && copy->count >= JITDUMP_HEADER_SIZE &&
           !error_discard(
               jitdump_reader_start("", (struct bytes){copy->items, copy->count}, &reader)) &&
           reader.header.producer == JITDUMP_BY_PERFLOOM;
}

static struct error *copy_up_to(const struct followed_file *file, u64 size, u8_vec *copy)
{
    if (size <= copy->count)
        return NULL;
    TRY(vec_reserve(copy, size - copy->count));
    u8 *added = copy->items + copy->count;
    ssize_t got = pread(file->fd, added, size - copy->count, (off_t)copy->count);
    while (is_map(file) && got > 0 && !added[got - 1])
        got--;
    copy->count += (size_t)MAX(got, 0);
    return NULL;
}

static struct error *start_version(struct followed_file *file)
{
    file->pending.count = 0;
    file->stream = (struct stdio_buffer){.pid = file->stream.pid};
    return vec_push(&file->versions, (struct file_version){0});
}

/* Keeps the earlier reading unless this one is sure to follow the file's end. */
static void read_pending(struct followed_file *file, const struct stat *before)
{
    AUTO_VEC u8_vec read = {0};
    struct stat after;
    if (!stdio_buffer_read(&file->stream, before, &read) || fstat(file->fd, &after) != 0 ||
        after.st_size != before->st_size)
        return;
    /* A flush writes first, and empties the buffer afterwards. */
    u64 size = (u64)after.st_size;
    if (read.count && size >= read.count &&
        holds(file->fd, size - read.count, read.items, MIN(read.count, (size_t)COMPARED)))
        read.count = 0;
    u8_vec earlier = file->pending;
    file->pending = read;
    file->pending_at = size;
    read = earlier;
}

static struct bytes pending_after(const struct followed_file *file, u64 size)
{
    return (struct bytes){file->pending.items, file->pending_at == size ? file->pending.count : 0};
}

static struct error *note_growth(struct followed_file *file, u64 earliest)
{
    struct file_version *version = vec_last(&file->versions);
    struct bytes pending = pending_after(file, version->bytes.count);
    while (pending.size && pending.data[pending.size - 1] != '\n')
        pending.size--;
    u64 size = version->bytes.count + pending.size, now = clock_now();
    if (version->growth.count && size <= vec_last(&version->growth)->size)
        return NULL;
    /* Of a file that was there at the first look, only its own time says how old it is. */
    u64 wall = clock_read(CLOCK_REALTIME), age = wall - MIN(wall, file->written_until);
    u64 latest = earliest || pending.size ? now : now - MIN(now, age);
    return vec_push(&version->growth, (struct perf_map_growth){earliest, latest, size});
}

struct error *followed_file_poll(struct followed_file *file)
{
    u64 earliest = file->checked_at;
    file->checked_at = clock_now();
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return NULL;
    u64 size = (u64)status.st_size;
    if (!file->versions.count || was_written_anew(file, &vec_last(&file->versions)->bytes, size))
        TRY(start_version(file));
    u8_vec *copy = &vec_last(&file->versions)->bytes;
    /* It was written anew with the same lines. */
    if (size == file->inherited && file->written_until &&
        file->written_until != file_written_until(&status))
        file->inherited = 0;
    file->written_until = file_written_until(&status);
    TRY(copy_up_to(file, MIN(size, (u64)JITDUMP_HEADER_SIZE), copy));
    if (needs_no_copy(file, copy))
        return NULL;
    TRY(copy_up_to(file, is_map(file) ? size : MIN(size, (u64)LARGEST_DUMP_COPY), copy));
    read_pending(file, &status);
    return is_map(file) ? note_growth(file, earliest) : NULL;
}

struct error *followed_file_replace(struct followed_file *file, int fd)
{
    fd_close(&file->fd);
    file->fd = fd;
    return start_version(file);
}

void followed_file_finish(struct followed_file *file)
{
    if (is_map(file))
        fd_close(&file->fd);
    else if (file->versions.count)
        vec_free(&vec_last(&file->versions)->bytes);
}

/* Says whether there was anything of the process's own. */
static bool attach_map(const struct followed_file *file, struct file_version *version,
                       u64 inherited, struct perf_writer *writer)
{
    if (version->bytes.count <= inherited)
        return false;
    size_t kept = 0;
    vec_for_each (step, &version->growth)
        if (!inherited || step->size > inherited)
            version->growth.items[kept++] =
                (struct perf_map_growth){step->earliest, step->latest, step->size - inherited};
    struct bytes text = {version->bytes.items + inherited, version->bytes.count - inherited};
    struct bytes growth = {(const u8 *)version->growth.items, kept * sizeof *version->growth.items};
    perf_writer_attach(writer, &(struct perf_attachment){file->kind, file->pid, file->path, text});
    perf_writer_attach(writer, &(struct perf_attachment){PERF_ATTACHMENT_PERF_MAP_GROWTH, file->pid,
                                                         file->path, growth});
    return true;
}

static struct error *attach_dump(const struct followed_file *file, struct bytes written,
                                 struct bytes pending, struct perf_writer *writer)
{
    AUTO_VEC u8_vec whole = {0};
    if (pending.size) {
        TRY(vec_reserve(&whole, written.size + pending.size));
        TRY(vec_append(&whole, written.data, written.size));
        TRY(vec_append(&whole, pending.data, pending.size));
        written = (struct bytes){whole.items, whole.count};
    }
    perf_writer_attach(writer,
                       &(struct perf_attachment){file->kind, file->pid, file->path, written});
    return NULL;
}

struct error *followed_file_attach(struct followed_file *file, struct perf_writer *writer,
                                   struct warnings *warnings, u32 *count)
{
    vec_for_each (version, &file->versions) {
        bool is_last = version == vec_last(&file->versions);
        struct bytes copy = {version->bytes.items, version->bytes.count};
        SCOPED(file_view_close) struct file_view view = {0};
        if (is_map(file)) {
            struct bytes pending = pending_after(file, copy.size);
            TRY(vec_append(&version->bytes, pending.data, is_last ? pending.size : 0));
            *count += attach_map(file, version,
                                 version == file->versions.items ? file->inherited : 0, writer);
        } else if (!is_last) {
            if (copy.size > JITDUMP_HEADER_SIZE)
                TRY(attach_dump(file, copy, (struct bytes){0}, writer));
        } else if (!warnings_add_error(warnings, file_view_from_fd(file->fd, file->path, &view))) {
            TRY(attach_dump(file, view.bytes, pending_after(file, view.bytes.size), writer));
            ++*count;
        }
    }
    return NULL;
}

void followed_file_free(struct followed_file *file)
{
    vec_for_each (version, &file->versions) {
        vec_free(&version->bytes);
        vec_free(&version->growth);
    }
    vec_free(&file->versions);
    vec_free(&file->pending);
    fd_close(&file->fd);
}
