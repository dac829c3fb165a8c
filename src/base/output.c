#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { BUFFER_SIZE = 128 * 1024, NAME_ATTEMPTS = 100 };
#define OWN_DESCRIPTORS "/proc/self/fd"

struct output output_to_fd(int fd, const char *name)
{
    return (struct output){.has_fd = true, .fd = fd, .name = name};
}

static bool create_named(struct output *output, const char *name)
{
    /* Not mkstemp, whose mode would ignore the umask. */
    output->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return output->fd >= 0;
}

static bool link_unnamed(struct output *output, const char *name)
{
    char source[sizeof OWN_DESCRIPTORS + 16];
    snprintf(source, sizeof source, OWN_DESCRIPTORS "/%d", output->fd);
    return linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Finds a free name beside the final one. On failure, errno says why. */
static bool take_temporary_name(struct output *output,
                                bool (*take)(struct output *output, const char *name))
{
    const char *path = output->final_path;
    int folder_length = (int)(path_base(path) - path);
    errno = EEXIST;
    for (int attempt = 0; errno == EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = NULL;
        if (asprintf(&name, "%.*s.perfloom-%d-%d.tmp", folder_length, path, getpid(), attempt) < 0)
            name = NULL;
        if (name && take(output, name)) {
            output->temporary_path = TAKE(name);
            return true;
        }
    }
    return false;
}

/* A file with no name is not left behind by a kill. Not every file system has them. */
static void create_temporary(struct output *output)
{
    char folder[PATH_MAX];
    path_folder(output->final_path, folder, sizeof folder);
    if (access(OWN_DESCRIPTORS, X_OK) == 0)
        output->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (output->fd < 0)
        take_temporary_name(output, create_named);
}

struct error *output_to_file(const char *path, struct output *output)
{
    if (!path || same_text(path, "-")) {
        *output = output_to_fd(STDOUT_FILENO, "standard output");
        return NULL;
    }
    *output = output_to_fd(-1, path);
    output->owns_fd = true;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        /* Replace what a symlink points to, not the link. */
        char *target = exists ? realpath(path, NULL) : NULL;
        TRY_ALLOC(output->final_path = target ? target : strdup(path));
        create_temporary(output);
        if (output->fd >= 0 && exists)
            fchmod(output->fd, status.st_mode & 0777);
    }
    if (output->fd >= 0)
        return NULL;
    struct error *error = error_system(errno, "cannot create %s", path);
    output_close(output);
    return error_remedy(error, "name a file in a folder that exists and that you may write to");
}

static void write_through(struct output *output, const void *data, size_t size)
{
    if (size && output->on_first_write)
        TAKE(output->on_first_write)(output);
    if (!output->failure)
        output->failure = fd_write_all(output->fd, data, size);
    output->flushed += size;
}

void output_flush(struct output *output)
{
    if (!output->has_fd)
        return;
    write_through(output, output->buffer.items, output->buffer.count);
    output->buffer.count = 0;
}

static bool make_room(struct output *output, size_t size)
{
    output_flush(output);
    size_t wanted = output->has_fd ? MAX(size, (size_t)BUFFER_SIZE) : size;
    if (!output->failure && error_discard(vec_reserve(&output->buffer, wanted)))
        output->failure = ENOMEM;
    return !output->failure;
}

void output_write_slowly(struct output *output, const void *data, size_t size)
{
    if (output->has_fd && size >= BUFFER_SIZE) {
        output_flush(output);
        write_through(output, data, size);
    } else if (size && make_room(output, size)) {
        memcpy(output->buffer.items + output->buffer.count, data, size);
        output->buffer.count += size;
    }
}

const char *output_as_text(struct output *output)
{
    output_char(output, '\0');
    if (output->failure)
        return NULL;
    output->buffer.count--;
    return (const char *)output->buffer.items;
}

struct error *output_check(const struct output *output)
{
    if (!output->failure)
        return NULL;
    if (!output->has_fd)
        return error_no_memory();
    struct error *error = error_system(output->failure, "cannot write %s", output->name);
    if (output->failure == ENOSPC || output->failure == EDQUOT)
        return error_remedy(error, "free some space, or write to another disk");
    if (output->failure == EFBIG)
        return error_remedy(error, "raise the limit with 'ulimit -f', or write to another disk");
    return error;
}

static struct error *give_name(struct output *output)
{
    if (output->final_path && !output->temporary_path && !output->failure &&
        !take_temporary_name(output, link_unnamed))
        output->failure = errno;
    return output_check(output);
}

struct error *output_publish(struct output *output)
{
    TRY(give_name(output));
    if (output->final_path && rename(output->temporary_path, output->final_path) != 0)
        return error_system(errno, "cannot replace %s", output->name);
    free(TAKE(output->temporary_path));
    free(TAKE(output->final_path));
    return NULL;
}

struct error *output_finish(struct output *output)
{
    output_flush(output);
    TRY(give_name(output));
    if (output->owns_fd && output->fd >= 0) {
        if (close(output->fd) != 0)
            output->failure = errno;
        output->fd = -1;
    }
    return output_publish(output);
}

void output_close(struct output *output)
{
    if (output->owns_fd)
        fd_close(&output->fd);
    if (output->temporary_path)
        unlink(output->temporary_path);
    free(output->temporary_path);
    free(output->final_path);
    vec_free(&output->buffer);
    *output = (struct output){0};
}

void output_printf(struct output *output, const char *format, ...)
{
    u8_vec *buffer = &output->buffer;
    for (;;) {
        size_t room = buffer->capacity - buffer->count;
        va_list arguments;
        va_start(arguments, format);
        int length =
            vsnprintf(room ? (char *)buffer->items + buffer->count : NULL, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            output->failure = EOVERFLOW;
            return;
        }
        if ((size_t)length < room) {
            buffer->count += (size_t)length;
            return;
        }
        if (!make_room(output, (size_t)length + 1))
            return;
    }
}

void output_repeat(struct output *output, char character, size_t count)
{
    u8_vec *buffer = &output->buffer;
    if (!count || (count > buffer->capacity - buffer->count && !make_room(output, count)))
        return;
    memset(buffer->items + buffer->count, character, count);
    buffer->count += count;
}

static inline void write_number(struct output *output, u64 value, unsigned base, unsigned width)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = "0123456789abcdef"[value % base];
    while (value /= base);
    size_t length = sizeof digits - first;
    if (width > length)
        output_repeat(output, ' ', width - length);
    output_write(output, digits + first, length);
}

void output_decimal(struct output *output, u64 value, unsigned width)
{
    write_number(output, value, 10, width);
}

void output_hex(struct output *output, u64 value, unsigned width)
{
    write_number(output, value, 16, width);
}

void output_uleb(struct output *output, u64 value)
{
    for (; value >= 0x80; value >>= 7)
        output_char(output, (char)(value | 0x80));
    output_char(output, (char)value);
}
