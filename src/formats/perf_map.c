#include "formats/perf_map.h"

#include "base/cursor.h"
#include "base/hex.h"
#include "base/text_form.h"

static int peek(const struct cursor *line)
{
    return cursor_left(line) ? *line->next : -1;
}

static bool skip_blanks(struct cursor *line)
{
    size_t before = cursor_left(line);
    while (peek(line) == ' ' || peek(line) == '\t')
        cursor_take(line, 1);
    return cursor_left(line) < before;
}

/* A hexadecimal number, perhaps with 0x, and the blanks after it. */
static bool read_field(struct cursor *line, u64 *value)
{
    if (cursor_left(line) > 2 && line->next[0] == '0' && (line->next[1] | ('a' - 'A')) == 'x')
        cursor_take(line, 2);
    if (hex_value(peek(line)) < 0)
        return false;
    for (*value = 0; hex_value(peek(line)) >= 0;) {
        if (*value >> 60)
            return false;
        *value = *value << 4 | (u64)hex_value(cursor_u8(line));
    }
    return skip_blanks(line);
}

static struct error *add_line(struct perf_map *map, struct bytes text)
{
    /* Blanks pad names that are too short for perf; a file grown ahead of use ends in NULs. */
    while (text.size && memchr(" \t\r", text.data[text.size - 1], sizeof " \t\r"))
        text.size--;
    struct cursor line = cursor_over(text, 0);
    skip_blanks(&line);
    if (!cursor_left(&line))
        return NULL;
    struct perf_map_entry entry;
    if (!read_field(&line, &entry.address) || !read_field(&line, &entry.size) ||
        !cursor_left(&line) || entry.size > UINT64_MAX - entry.address) {
        map->bad_lines++;
        return NULL;
    }
    if (!entry.size)
        return NULL;
    TRY_ALLOC(entry.name = arena_copy(&map->names, line.next, cursor_left(&line)));
    return vec_push(&map->entries, entry);
}

struct error *perf_map_parse(const char *name, struct bytes bytes, struct warnings *warnings,
                             struct perf_map *map)
{
    *map = (struct perf_map){0};
    if (warnings_add_error(warnings, text_form_accept(name, &bytes))) {
        map->bad_lines = 1;
        return NULL;
    }
    struct cursor cursor = cursor_over(bytes, 0);
    u64 first_bad_line = 0;
    for (u64 number = 1; cursor_left(&cursor); number++) {
        const u8 *end = memchr(cursor.next, '\n', cursor_left(&cursor));
        size_t entries_before = map->entries.count;
        TRY(add_line(map, cursor_bytes(&cursor, (size_t)((end ? end : cursor.end) - cursor.next))));
        if (end)
            cursor_take(&cursor, 1);
        map->lacks_last_newline = !end && map->entries.count > entries_before;
        if (map->bad_lines && !first_bad_line)
            first_bad_line = number;
    }
    if (map->bad_lines)
        warnings_add(warnings,
                     "%s:%" PRIu64 ": expected \"START SIZE name\" with hexadecimal numbers; "
                     "lines skipped: %" PRIu64,
                     name, first_bad_line, map->bad_lines);
    return NULL;
}

void perf_map_free(struct perf_map *map)
{
    vec_free(&map->entries);
    arena_free(&map->names);
}
