/* Lets a debugger on another machine read the program, its libraries and /proc. Nothing is written.
 */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "remote/requests/session.h"

enum { FILE_LIMIT = 4096, ACCESS_MODE = 3 };

/* The protocol's numbers agree with Linux's up to EROFS. */
static struct error *reply_failure(struct output *reply, int number)
{
    enum { REMOTE_NAME_TOO_LONG = 91, REMOTE_UNKNOWN = 9999 };
    int other = number == ENAMETOOLONG ? REMOTE_NAME_TOO_LONG : REMOTE_UNKNOWN;
    output_printf(reply, "F-1,%x", number <= EROFS ? number : other);
    return NULL;
}

static struct error *reply_number(struct output *reply, size_t number)
{
    output_printf(reply, "F%zx", number);
    return NULL;
}

static struct error *reply_data(struct output *reply, const void *data, ssize_t size)
{
    if (size < 0)
        return reply_failure(reply, errno);
    output_printf(reply, "F%zx;", (size_t)size);
    output_write(reply, data, (size_t)size);
    return NULL;
}

/* Gives the server's own path for the file, or NULL if the program has no such file. */
static struct error *read_path(const struct session *session, struct cursor *request,
                               struct output *storage, const char **path)
{
    AUTO_OUTPUT struct output asked = {0};
    field_hex_bytes(request, &asked);
    TRY_ALLOC(*path = output_as_text(&asked));
    bool exists = session->debuggee->operations->locate_file(session->debuggee, *path, storage);
    TRY_ALLOC(*path = output_as_text(storage));
    if (!exists)
        *path = NULL;
    return NULL;
}

static struct error *keep_file(struct session *session, int fd, struct output *reply)
{
    size_t number = 0;
    while (number < session->files.count && session->files.items[number] >= 0)
        number++;
    if (number == FILE_LIMIT || error_discard(vec_extend_to(&session->files, number + 1))) {
        close(fd);
        return reply_failure(reply, EMFILE);
    }
    session->files.items[number] = fd;
    return reply_number(reply, number);
}

static struct error *open_file(struct session *session, struct cursor *request,
                               struct output *reply)
{
    AUTO_OUTPUT struct output storage = {0};
    const char *path;
    TRY(read_path(session, request, &storage, &path));
    field_expect(request, ",");
    u64 flags = field_number(request);
    field_expect(request, ",");
    field_number(request);
    TRY(fields_end(request));
    if (flags & ACCESS_MODE)
        return reply_failure(reply, EROFS);
    if (!path)
        return reply_failure(reply, ENOENT);
    /* Merely opening a device or a pipe can have an effect, or block. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return reply_failure(reply, ENODEV);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? reply_failure(reply, errno) : keep_file(session, fd, reply);
}

/* NULL if there is no such open file. */
static int *read_file_number(const struct session *session, struct cursor *request)
{
    u64 number = field_number(request);
    bool is_open = number < session->files.count && session->files.items[number] >= 0;
    return is_open ? &session->files.items[number] : NULL;
}

static struct error *read_file(struct session *session, struct cursor *request,
                               struct output *reply)
{
    const int *fd = read_file_number(session, request);
    field_expect(request, ",");
    u64 size = field_number(request);
    field_expect(request, ",");
    u64 offset = field_number(request);
    TRY(fields_end(request));
    if (!fd)
        return reply_failure(reply, EBADF);
    size = MIN(size, (u64)PACKET_LIMIT / 2);
    AUTO_FREE u8 *buffer = malloc(size + 1);
    TRY_ALLOC(buffer);
    return reply_data(reply, buffer, pread(*fd, buffer, size, (off_t)offset));
}

static struct error *close_file(struct session *session, struct cursor *request,
                                struct output *reply)
{
    int *fd = read_file_number(session, request);
    TRY(fields_end(request));
    if (!fd)
        return reply_failure(reply, EBADF);
    fd_close(fd);
    return reply_number(reply, 0);
}

static struct error *describe_file(struct session *session, struct cursor *request,
                                   struct output *reply)
{
    const int *fd = read_file_number(session, request);
    TRY(fields_end(request));
    struct stat status;
    if (!fd || fstat(*fd, &status) != 0)
        return reply_failure(reply, EBADF);
    struct __attribute__((packed)) {
        u32 device, inode, mode, links, owner, group, device_type;
        u64 size, block_size, blocks;
        u32 accessed, modified, changed;
    } wire = {.device = htobe32((u32)status.st_dev),
              .inode = htobe32((u32)status.st_ino),
              .mode = htobe32(status.st_mode),
              .size = htobe64((u64)status.st_size),
              .modified = htobe32((u32)status.st_mtime)};
    return reply_data(reply, &wire, sizeof wire);
}

static struct error *read_link(struct session *session, struct cursor *request,
                               struct output *reply)
{
    AUTO_OUTPUT struct output storage = {0};
    const char *path;
    TRY(read_path(session, request, &storage, &path));
    TRY(fields_end(request));
    if (!path)
        return reply_failure(reply, ENOENT);
    char target[PATH_MAX];
    return reply_data(reply, target, readlink(path, target, sizeof target));
}

static struct error *choose_file_system(struct session *session, struct cursor *request,
                                        struct output *reply)
{
    (void)session, (void)request;
    return reply_number(reply, 0);
}

const struct request file_requests[] = {
    {"vFile:open:", open_file},
    {"vFile:pread:", read_file},
    {"vFile:close:", close_file},
    {"vFile:fstat:", describe_file},
    {"vFile:readlink:", read_link},
    {"vFile:setfs:", choose_file_system},
    {0},
};
