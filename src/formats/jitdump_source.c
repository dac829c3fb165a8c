/* Decodes one function's lines and inline frames. */
#include "formats/jitdump.h"

#include <ctype.h>

#include "base/cursor.h"
#include "base/escape.h"

enum {
    ENTRY_SIZE = 16, /* without the file name */
    /* V8 11 writes file names from freed memory, whose start the allocator has overwritten. */
    DAMAGED_SIZE = 16,
    SAME_FILE_MARK = 0xff,
};

struct line_decoder {
    struct jitdump *dump;
    const struct jitdump_function *function;
    struct cursor cursor;
    struct bytes damaged_name; /* the last one that was mended */
    const char *mended_name, *previous_file;
};

/* ---- V8's damaged file names ---- */

/* V8 calls a function "JS:*name script:line:column". Gives all between the blank and the line. */
static struct bytes script_of(const char *name)
{
    const char *start = strchr(name, ' '), *end = name + strlen(name);
    if (!start)
        return (struct bytes){0};
    start++;
    for (int numbers = 0; numbers < 2; numbers++) {
        const char *digits = end;
        while (digits > start && isdigit((u8)digits[-1]))
            digits--;
        if (digits < end && digits > start && digits[-1] == ':')
            end = digits - 1;
    }
    return (struct bytes){(const u8 *)start, (size_t)(end - start)};
}

/* The end of `script` if it has the damaged name's length and its undamaged part, or NULL. */
static const u8 *match_script(struct bytes script, struct bytes damaged)
{
    if (!script.size || script.size < damaged.size)
        return NULL;
    const u8 *start = script.data + script.size - damaged.size;
    if (start != script.data && start[-1] != ' ')
        return NULL;
    size_t lost = MIN(damaged.size, DAMAGED_SIZE);
    return memcmp(start + lost, damaged.data + lost, damaged.size - lost) == 0 ? start : NULL;
}

static struct error *collect_scripts(struct jitdump *dump)
{
    vec_for_each (function, &dump->functions) {
        struct bytes script =
            function->debug_record ? script_of(function->name) : (struct bytes){0};
        u32 id;
        if (script.size)
            TRY(interner_add(&dump->scripts, script.data, script.size, &id));
    }
    dump->has_scripts = true;
    return NULL;
}

/* Code inlined from another script: take the one script of the dump that fits. */
static struct error *find_other_script(struct jitdump *dump, struct bytes damaged, const u8 **found)
{
    if (!dump->has_scripts)
        TRY(collect_scripts(dump));
    *found = NULL;
    vec_for_each (script, &dump->scripts.strings) {
        const u8 *match = match_script(*script, damaged);
        if (match && *found && memcmp(match, *found, damaged.size) != 0) {
            *found = NULL;
            break;
        }
        *found = match ? match : *found;
    }
    return NULL;
}

static struct error *mend_name(struct line_decoder *decoder, struct bytes damaged,
                               const char **file)
{
    struct jitdump *dump = decoder->dump;
    const u8 *whole = match_script(script_of(decoder->function->name), damaged);
    if (!whole)
        TRY(find_other_script(dump, damaged, &whole));
    *file = NULL;
    if (whole) {
        u32 id;
        TRY(interner_add(&dump->file_names, whole, damaged.size, &id));
        *file = interner_text(&dump->file_names, id);
    } else if (damaged.size > DAMAGED_SIZE) {
        TRY_ALLOC(*file = arena_printf(&dump->file_names.arena, "...%s",
                                       (const char *)damaged.data + DAMAGED_SIZE));
    }
    return NULL;
}

static bool is_entry_at(const struct line_decoder *decoder, const u8 *place)
{
    const struct jitdump_function *function = decoder->function;
    return decoder->cursor.end - place > ENTRY_SIZE &&
           load_u64(place) - function->described_at <= function->size + decoder->dump->line_bias;
}

/* A damaged name holds NULs, so it ends at the NUL that the next entry, or only padding, follows.
 * The last one's length is in doubt if it ends in NULs; then its predecessor's is the best guess.
 */
static size_t measure_v8_name(const struct line_decoder *decoder, bool is_last)
{
    const u8 *name = decoder->cursor.next;
    size_t left = cursor_left(&decoder->cursor), size = 0;
    if (is_last) {
        for (size = left; size && !name[size - 1];)
            size--;
        size_t earlier = decoder->damaged_name.size;
        return size < earlier && earlier <= DAMAGED_SIZE && earlier < left ? earlier : size;
    }
    while (size < left && (name[size] || !is_entry_at(decoder, name + size + 1)))
        size++;
    return size < left ? size : strnlen((const char *)name, left);
}

static bool is_text(struct bytes name)
{
    for (size_t i = 0, length; i < name.size; i += length) {
        u32 character;
        length = name.data[i] ? utf8_decode((const char *)name.data + i, &character) : 0;
        if (!length || character < ' ')
            return false;
    }
    return true;
}

static struct error *read_v8_file(struct line_decoder *decoder, bool is_last, const char **file)
{
    struct bytes name = cursor_bytes(&decoder->cursor, measure_v8_name(decoder, is_last));
    if (cursor_u8(&decoder->cursor) != 0 || decoder->cursor.failed) {
        cursor_fail(&decoder->cursor);
        return NULL;
    }
    if (is_text(name)) {
        *file = (const char *)name.data;
        return NULL;
    }
    size_t lost = MIN(name.size, DAMAGED_SIZE);
    if (name.size != decoder->damaged_name.size ||
        memcmp(name.data + lost, decoder->damaged_name.data + lost, name.size - lost) != 0)
        TRY(mend_name(decoder, name, &decoder->mended_name));
    decoder->damaged_name = name;
    *file = decoder->mended_name;
    return NULL;
}

/* ---- Lines ---- */

static struct error *read_file(struct line_decoder *decoder, bool is_last, const char **file)
{
    if (decoder->dump->header.producer == JITDUMP_BY_V8)
        TRY(read_v8_file(decoder, is_last, file));
    else
        *file = cursor_text(&decoder->cursor);
    if (*file && (u8)(*file)[0] == SAME_FILE_MARK && !(*file)[1])
        *file = decoder->previous_file;
    if (*file && !**file)
        *file = NULL;
    decoder->previous_file = *file;
    return NULL;
}

static struct error *read_line(struct line_decoder *decoder, bool is_last,
                               struct jitdump_line *line)
{
    const struct jitdump *dump = decoder->dump;
    *line = (struct jitdump_line){0};
    line->offset = cursor_u64(&decoder->cursor) - decoder->function->described_at - dump->line_bias;
    line->line = cursor_u32(&decoder->cursor);
    if (line->line > INT32_MAX)
        line->line = 0;
    bool has_columns = dump->header.producer != JITDUMP_BY_UNKNOWN;
    *(has_columns ? &line->column : &line->discriminator) = cursor_u32(&decoder->cursor);
    return read_file(decoder, is_last, &line->file);
}

static int compare_lines(const void *a, const void *b)
{
    const struct jitdump_line *left = a, *right = b;
    return COMPARE(left->offset, right->offset);
}

/* Of several entries for one address the last counts, as in DWARF. */
static struct error *add_line(jitdump_line_vec *lines, struct jitdump_line line)
{
    if (lines->count && vec_last(lines)->offset == line.offset)
        lines->count--;
    return vec_push(lines, line);
}

static void sort_lines(jitdump_line_vec *lines)
{
    size_t kept = 1;
    while (kept < lines->count && lines->items[kept - 1].offset < lines->items[kept].offset)
        kept++;
    if (kept >= lines->count)
        return;
    vec_sort(lines, compare_lines);
    kept = 0;
    vec_for_each (line, lines) {
        kept -= kept && lines->items[kept - 1].offset == line->offset;
        lines->items[kept++] = *line;
    }
    lines->count = kept;
}

/* V8 marks its baseline code with ^, and gives it the table of its bytecode, offsets and all. */
static bool has_bytecode_offsets(const struct jitdump *dump,
                                 const struct jitdump_function *function)
{
    const char *colon = strchr(function->name, ':');
    return dump->header.producer == JITDUMP_BY_V8 && colon && colon[1] == '^';
}

struct error *jitdump_lines(struct jitdump *dump, const struct jitdump_function *function,
                            jitdump_line_vec *lines)
{
    lines->count = 0;
    if (!function->debug_record || has_bytecode_offsets(dump, function))
        return NULL;
    struct jitdump_record record = jitdump_record_at(dump->bytes, function->debug_record);
    struct line_decoder decoder = {
        .dump = dump, .function = function, .cursor = cursor_over(record.payload, 0)};
    for (u64 i = 0; i < record.entry_count; i++) {
        struct jitdump_line line;
        TRY(read_line(&decoder, i + 1 == record.entry_count, &line));
        if (decoder.cursor.failed) {
            warnings_add(dump->warnings, "%s: some line tables have fewer entries than they state",
                         dump->name);
            break;
        }
        if (line.offset < function->size)
            TRY(add_line(lines, line));
    }
    sort_lines(lines);
    return NULL;
}

/* ---- Inline frames ---- */

static struct error *read_frames(struct cursor *cursor, u32 count, struct jitdump_inlines *inlines)
{
    for (u32 i = 0; i < count && !cursor->failed; i++) {
        struct jitdump_inline_frame frame;
        frame.parent = cursor_u32(cursor);
        frame.call_line = cursor_u32(cursor);
        frame.call_column = cursor_u32(cursor);
        frame.name = cursor_text(cursor);
        frame.call_file = cursor_text(cursor);
        if (!*frame.call_file)
            frame.call_file = NULL;
        if (frame.parent > i)
            cursor_fail(cursor);
        TRY(vec_push(&inlines->frames, frame));
    }
    return NULL;
}

static struct error *read_ranges(struct cursor *cursor, u32 count, struct jitdump_inlines *inlines)
{
    for (u32 i = 0; i < count && !cursor->failed; i++) {
        struct jitdump_inline_range range;
        range.offset = cursor_u32(cursor);
        range.frame = cursor_u32(cursor);
        if (range.frame > inlines->frames.count ||
            (i && range.offset < vec_last(&inlines->ranges)->offset))
            cursor_fail(cursor);
        TRY(vec_push(&inlines->ranges, range));
    }
    return NULL;
}

struct error *jitdump_inlines(const struct jitdump *dump, const struct jitdump_function *function,
                              struct jitdump_inlines *inlines)
{
    inlines->frames.count = inlines->ranges.count = 0;
    if (!function->inlines_record)
        return NULL;
    struct cursor cursor =
        cursor_over(jitdump_record_at(dump->bytes, function->inlines_record).payload, 0);
    u32 frame_count = cursor_u32(&cursor);
    u32 range_count = cursor_u32(&cursor);
    TRY(read_frames(&cursor, frame_count, inlines));
    TRY(read_ranges(&cursor, range_count, inlines));
    if (cursor.failed) {
        inlines->frames.count = inlines->ranges.count = 0;
        warnings_add(dump->warnings, "%s: skipped damaged tables of inline frames", dump->name);
    }
    return NULL;
}

void jitdump_inlines_free(struct jitdump_inlines *inlines)
{
    vec_free(&inlines->frames);
    vec_free(&inlines->ranges);
}
