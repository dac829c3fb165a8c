#include "base/cursor.h"

/* Returns the bits, and in `width` how many there were. */
static u64 read_leb(struct cursor *cursor, unsigned *width)
{
    u64 value = 0;
    u8 byte;
    *width = 0;
    do {
        if (*width >= 64)
            cursor_fail(cursor);
        byte = cursor_u8(cursor);
        if (cursor->failed) {
            *width = 64;
            return 0;
        }
        value |= (u64)(byte & 0x7f) << *width;
        *width += 7;
    } while (byte & 0x80);
    return value;
}

u64 cursor_uleb(struct cursor *cursor)
{
    unsigned width;
    return read_leb(cursor, &width);
}

i64 cursor_sleb(struct cursor *cursor)
{
    unsigned width;
    u64 value = read_leb(cursor, &width);
    if (width < 64 && value >> (width - 1))
        value |= UINT64_MAX << width;
    return (i64)value;
}

const char *cursor_text(struct cursor *cursor)
{
    const u8 *nul = memchr(cursor->next, 0, cursor_left(cursor));
    if (!nul) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)cursor_take(cursor, (u64)(nul - cursor->next) + 1);
}

void cursor_seek(struct cursor *cursor, u64 offset)
{
    if (cursor->failed || offset > (u64)(cursor->end - cursor->start))
        cursor_fail(cursor);
    else
        cursor->next = cursor->start + offset;
}

struct error *cursor_check(const struct cursor *cursor, const char *what)
{
    if (!cursor->failed)
        return NULL;
    return error_new("at offset %#" PRIx64 ": %s is cut short or damaged", cursor->failed_at, what);
}
