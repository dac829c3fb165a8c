/* After a note's header come the main fragments and then the others. Numbers are ULEB128, and
 * addresses, indexes and original offsets are distances from the one before.
 *
 *     fragment = address, (u64 hash, blocks, entries | index of its main fragment, skew),
 *                points, unmoved, a bit for each unmoved point, point..., entry...
 *     point    = address, [SLEB128 original offset * 2 + is a branch], [u64 hash, block's index]
 *
 * The first points of a fragment may be unmoved: their original offset is their own plus the skew.
 */
#include "pgo/binary/bolt_translation.h"

#include "base/cursor.h"
#include "pgo/binary/toolchain.h"

struct translation_reader {
    struct bolt_translation *table;
    const struct instruction_map *code;
    struct cursor cursor;
    u64 address;
};

static struct error *read_points(struct translation_reader *reader, u64 skew)
{
    struct cursor *cursor = &reader->cursor;
    u64 start = reader->address, count = cursor_uleb(cursor), unmoved = cursor_uleb(cursor);
    const u8 *branch_bits = cursor_take(cursor, unmoved / 8 + (unmoved % 8 != 0));
    for (u64 i = 0, original = 0; i < count && !cursor->failed; i++) {
        reader->address += cursor_uleb(cursor);
        if (i < unmoved)
            original = (reader->address - start + skew) << 1 | (branch_bits[i / 8] >> i % 8 & 1);
        else
            original += (u64)cursor_sleb(cursor);
        bool is_block = !(original & 1);
        if (is_block) {
            cursor_u64(cursor);
            cursor_uleb(cursor);
        }
        TRY(vec_push(&reader->table->points,
                     (struct bolt_point){(code_offset)(reader->address - reader->code->origin),
                                         (u32)original >> 1, is_block}));
    }
    return NULL;
}

static struct error *read_fragments(struct translation_reader *reader, bool are_main)
{
    struct bolt_translation *table = reader->table;
    struct cursor *cursor = &reader->cursor;
    u64 main_count = table->fragments.count, main_index = 0;
    for (u64 left = cursor_uleb(cursor); left && !cursor->failed; left--) {
        reader->address += cursor_uleb(cursor);
        code_offset start = code_offset_of(reader->code, reader->address);
        struct bolt_fragment fragment = {start, start, .first_point = (u32)table->points.count};
        u64 entry_count = 0, skew = 0;
        if (are_main) {
            cursor_u64(cursor);
            cursor_uleb(cursor);
            entry_count = cursor_uleb(cursor);
        } else if ((main_index += cursor_uleb(cursor)) < main_count) {
            fragment.function = table->fragments.items[main_index].start;
            skew = cursor_uleb(cursor);
        } else {
            cursor_fail(cursor);
        }
        TRY(read_points(reader, skew));
        for (; entry_count && !cursor->failed; entry_count--)
            cursor_uleb(cursor);
        fragment.point_count = (u32)table->points.count - fragment.first_point;
        TRY(vec_push(&table->fragments, fragment));
    }
    return NULL;
}

static int compare_fragments(const void *a, const void *b)
{
    return COMPARE(((const struct bolt_fragment *)a)->start,
                   ((const struct bolt_fragment *)b)->start);
}

struct error *bolt_translation_read(struct bolt_translation *table, const struct elf_file *file,
                                    const struct instruction_map *code)
{
    const struct elf_section *note = elf_file_section(file, ".note.bolt_bat");
    if (!note && !file_is_from_bolt(file))
        return NULL;
    if (!note)
        return error_remedy(error_new("BOLT wrote %s without a table of its original addresses, so "
                                      "it could not use a profile of it",
                                      file->path),
                            "give llvm-bolt --enable-bat, or record the binary that it was given");
    struct cursor header = cursor_over(note->bytes, note->offset);
    u64 name_size = cursor_u32(&header), size = cursor_u32(&header);
    cursor_take(&header, sizeof(u32) + align_up(name_size, 4));
    struct translation_reader reader = {table, code, .cursor = cursor_split(&header, size)};
    TRY(read_fragments(&reader, true));
    TRY(read_fragments(&reader, false));
    if (cursor_left(&reader.cursor))
        cursor_fail(&reader.cursor);
    vec_sort(&table->fragments, compare_fragments);
    return error_remedy(
        error_context(cursor_check(&reader.cursor, ".note.bolt_bat"), "%s", file->path),
        "only the tables of BOLT 19 to 22 are known; use the perf2bolt of the BOLT that wrote it");
}

void bolt_translation_free(struct bolt_translation *table)
{
    vec_free(&table->fragments);
    vec_free(&table->points);
}

const struct bolt_fragment *bolt_fragment_starting(const struct bolt_translation *table,
                                                   code_offset start)
{
    const struct bolt_fragment *fragment = vec_floor(&table->fragments, start, start);
    return fragment && fragment->start == start ? fragment : NULL;
}

const struct bolt_point *bolt_point_before(const struct bolt_translation *table,
                                           const struct bolt_fragment *fragment, code_offset offset)
{
    if (!fragment->point_count)
        return NULL;
    const struct bolt_point *points = &table->points.items[fragment->first_point];
    size_t count = count_up_to(points, fragment->point_count, offset, offset);
    return count ? &points[count - 1] : NULL;
}
