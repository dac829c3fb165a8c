#include "base/cursor.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/model/text_syntax.h"

struct gcc_reader {
    struct sample_profile *profile;
    u32 version;
    struct cursor cursor;
    u32_vec names;
};

#define for_each_counted(reader, count)                                                            \
    for (u64 left_ = (count); left_ && !(reader)->cursor.failed; left_--)

static void expect_tag(struct cursor *cursor, u32 tag)
{
    if (cursor_u32(cursor) != tag)
        cursor_fail(cursor);
}

static struct bytes read_string(struct cursor *cursor)
{
    struct bytes text = cursor_bytes(cursor, cursor_u32(cursor));
    return text.size ? (struct bytes){text.data, strnlen((const char *)text.data, text.size)}
                     : (struct bytes){(const u8 *)"", 0};
}

static struct error *read_names(struct gcc_reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    expect_tag(cursor, GCOV_TAG_NAMES);
    cursor_u32(cursor);
    for_each_counted (reader, reader->version >= 3 ? cursor_u32(cursor) : 0)
        read_string(cursor);
    for_each_counted (reader, cursor_u32(cursor)) {
        struct bytes text = read_string(cursor);
        u32 name;
        TRY(name_table_add(reader->profile->names, (const char *)text.data, text.size, &name));
        TRY(vec_push(&reader->names, name));
        if (reader->version >= 3)
            cursor_u32(cursor);
    }
    return cursor_check(cursor, "the table of names");
}

static struct error *name_at(struct gcc_reader *reader, u64 index, u32 *name)
{
    if (index < reader->names.count)
        *name = reader->names.items[index];
    else
        cursor_fail(&reader->cursor);
    return cursor_check(&reader->cursor, "a reference to a name");
}

static place read_place(struct cursor *cursor)
{
    u32 packed = cursor_u32(cursor);
    return place_at(packed >> 16, packed & 0xffff);
}

static struct error *read_line(struct gcc_reader *reader, struct function_samples *samples,
                               u64 *total)
{
    struct cursor *cursor = &reader->cursor;
    place where = read_place(cursor);
    u32 target_count = cursor_u32(cursor), callee = 0;
    u64 count = cursor_u64(cursor);
    count_add(total, count);
    TRY(samples_add_body(reader->profile, samples, where, count));
    for_each_counted (reader, target_count) {
        cursor_u32(cursor);
        TRY(name_at(reader, cursor_u64(cursor), &callee));
        TRY(samples_add_target(reader->profile, samples, where, callee, cursor_u64(cursor)));
    }
    return NULL;
}

/* After its name. Adds what it read to `outer_total` too. */
static struct error *read_instance(struct gcc_reader *reader, struct function_samples *samples,
                                   u64 depth, u64 *outer_total)
{
    struct cursor *cursor = &reader->cursor;
    TRY(check_context_depth(NULL, depth));
    u32 line_count = cursor_u32(cursor), inlinee_count = cursor_u32(cursor), callee = 0;
    u64 total = 0;
    for_each_counted (reader, line_count)
        TRY(read_line(reader, samples, &total));
    for_each_counted (reader, inlinee_count) {
        place where = read_place(cursor);
        TRY(name_at(reader, cursor_u32(cursor), &callee));
        struct function_samples *inlinee;
        TRY_ALLOC(inlinee = samples_inlinee(reader->profile, samples, where, callee));
        TRY(read_instance(reader, inlinee, depth + 1, &total));
    }
    count_add(&samples->total, total);
    count_add(outer_total, total);
    return NULL;
}

static struct error *read_file(struct gcc_reader *reader)
{
    enum { HEADER_SIZE = 12, SUMMARY_TOTALS = 5, CUTOFF_SIZE = 20 };
    struct cursor *cursor = &reader->cursor;
    if (reader->version < OLDEST_GCOV_VERSION || reader->version > NEWEST_GCOV_VERSION)
        return error_new("it is version %u of GCC's format, and only 2 and 3 are known",
                         reader->version);
    cursor_take(cursor, HEADER_SIZE);
    if (reader->version >= 3) {
        expect_tag(cursor, GCOV_TAG_SUMMARY);
        cursor_take_array(cursor, SUMMARY_TOTALS, sizeof(u64));
        cursor_take_array(cursor, cursor_u64(cursor), CUTOFF_SIZE);
    }
    TRY(read_names(reader));
    expect_tag(cursor, GCOV_TAG_FUNCTIONS);
    cursor_u32(cursor);
    for_each_counted (reader, cursor_u32(cursor)) {
        u64 head = cursor_u64(cursor);
        u32 name = 0;
        if (reader->version >= 3)
            cursor_u64(cursor);
        TRY(name_at(reader, cursor_u32(cursor), &name));
        struct function_samples *samples;
        TRY_ALLOC(samples = top_level_samples(reader->profile, name));
        count_add(&samples->head, head);
        TRY(read_instance(reader, samples, 1, &(u64){0}));
    }
    return cursor_check(cursor, "the functions");
}

u32 profile_gcov_version(struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes, 0);
    return cursor_u32(&cursor) == GCOV_MAGIC ? cursor_u32(&cursor) : 0;
}

struct error *profile_parse_gcc(struct sample_profile *profile, const char *name,
                                struct bytes bytes)
{
    struct gcc_reader reader = {profile, profile_gcov_version(bytes),
                                .cursor = cursor_over(bytes, 0)};
    TRY(sample_profile_start_filling(profile));
    struct error *error = read_file(&reader);
    sample_profile_end_filling(profile);
    vec_free(&reader.names);
    return error_context(error, "%s", name);
}
