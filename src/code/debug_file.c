#include "code/debug_file.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/file.h"

struct debug_search {
    const struct elf_file *binary;
    struct warnings *warnings;
    u32 checksum;
    struct elf_file *found;
};

static bool belongs(const struct debug_search *search, const struct elf_file *candidate)
{
    if (search->binary->build_id.size)
        return build_id_equal(&search->binary->build_id, &candidate->build_id);
    return crc32_z(0, candidate->image.data, candidate->image.size) == search->checksum;
}

PRINTF_LIKE(2) static struct error *try_path(struct debug_search *search, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (search->found || same_text(path, search->binary->path))
        return NULL;

    OWNED(elf_file) candidate = NULL;
    OWNED(error) error = elf_file_open(path, &candidate);
    if (error && error_number(error) != ENOENT && error_number(error) != ENOTDIR)
        TRY(warnings_tolerate(search->warnings, TAKE(error)));
    if (candidate && belongs(search, candidate))
        search->found = TAKE(candidate);
    else if (candidate)
        warnings_add(search->warnings, "%s is from another build than %s, so it is not used", path,
                     search->binary->path);
    return NULL;
}

static struct error *follow_link(struct debug_search *search, struct bytes link,
                                 const char *sysroot)
{
    struct cursor cursor = cursor_over(link, 0);
    const char *name = cursor_text(&cursor);
    cursor_seek(&cursor, align_up(cursor_offset(&cursor), sizeof(u32)));
    search->checksum = cursor_u32(&cursor);
    if (search->binary->is_big_endian)
        search->checksum = __builtin_bswap32(search->checksum);
    if (cursor.failed)
        return NULL;

    const char *path = search->binary->path;
    int length = (int)(path_base(path) - path);
    TRY(try_path(search, "%.*s%s", length, path, name));
    TRY(try_path(search, "%.*s.debug/%s", length, path, name));
    int root = starts_with(path, sysroot) ? MIN((int)strlen(sysroot), length) : 0;
    return try_path(search, "%s/usr/lib/debug/%.*s%s", sysroot, length - root, path + root, name);
}

struct error *debug_file_open(const struct elf_file *binary, const char *sysroot,
                              struct warnings *warnings, struct elf_file **debug_file)
{
    struct debug_search search = {.binary = binary, .warnings = warnings};
    char id[BUILD_ID_TEXT_SIZE];
    if (*build_id_format(&binary->build_id, id))
        TRY(try_path(&search, "%s/usr/lib/debug/.build-id/%.2s/%s.debug", sysroot, id, id + 2));
    const struct elf_section *link = elf_file_section(binary, ".gnu_debuglink");
    if (link)
        TRY(follow_link(&search, link->bytes, sysroot));
    *debug_file = search.found;
    return NULL;
}
