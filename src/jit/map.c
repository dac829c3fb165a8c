#include "common.h"

#ifdef __linux__

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "change.h"
#include "map.h"

enum {
    PERF_SHORTEST_NAME = 3, /* perf drops an entry with a shorter one */
    LINE_OVERHEAD =
        2 * sizeof "ffffffffffffffff" + PERF_SHORTEST_NAME + sizeof TIER_OPENING TIER_CLOSING,
};

int plj_map_open(struct map_file *map, uint32_t pid, struct perfloom_error *error)
{
    char *path;
    if (asprintf(&path, "/tmp/perf-%" PRIu32 ".map", pid) < 0)
        return plj_fail_system(error, ENOMEM, "cannot open the perf map");
    map->file.path = path;
    TRY(plj_file_open(&map->file, O_WRONLY | O_APPEND, error));
    plj_file_lock(&map->file, LOCK_OF_SIZE, F_UNLCK, false);
    map->size_limit = plj_file_size_limit();
    return 0;
}

static char *put_printable(char *end, const char *text)
{
    for (; *text; text++)
        *end++ = (unsigned char)*text < ' ' ? '?' : *text;
    return end;
}

static size_t format_line(char *line, const struct perfloom_jit_function *function)
{
    char *name = line + sprintf(line, "%" PRIx64 " %zx ", function->address, function->code_size);
    char *end = put_printable(name, function->name);
    if (has_tier(function))
        end = stpcpy(put_printable(stpcpy(end, TIER_OPENING), function->tier), TIER_CLOSING);
    while (end - name < PERF_SHORTEST_NAME)
        *end++ = ' ';
    *end++ = '\n';
    return (size_t)(end - line);
}

/* Half a line would run into the next one and give it a wrong address. */
static bool take_back(int fd, size_t written)
{
    struct stat status;
    off_t end = lseek(fd, 0, SEEK_CUR);
    return fstat(fd, &status) == 0 && status.st_size == end &&
           ftruncate(fd, end - (off_t)written) == 0;
}

/* One write, so that lines of different threads never mix. */
static int append(const struct map_file *map, const char *line, size_t size)
{
    struct stat status;
    if (map->size_limit != UINT64_MAX && fstat(map->file.fd, &status) == 0 &&
        (uint64_t)status.st_size + size > map->size_limit)
        return EFBIG;
    ssize_t written;
    do
        written = write(map->file.fd, line, size);
    while (written < 0 && errno == EINTR);
    if (written < 0)
        return errno;
    if ((size_t)written == size)
        return 0;
    return take_back(map->file.fd, (size_t)written) ? ENOSPC : EIO;
}

int plj_map_add(const struct map_file *map, const struct perfloom_jit_function *function,
                struct perfloom_error *error)
{
    char short_line[512];
    size_t capacity =
        strlen(function->name) + (function->tier ? strlen(function->tier) : 0) + LINE_OVERHEAD;
    char *line = capacity <= sizeof short_line ? short_line : malloc(capacity);
    int failure = line ? append(map, line, format_line(line, function)) : ENOMEM;
    if (line != short_line)
        free(line);
    return failure ? plj_fail_system(error, failure, "cannot write to %s", map->file.path) : 0;
}

#endif
