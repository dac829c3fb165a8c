#include <zlib.h>

#include "base/cursor.h"
#include "base/expansion.h"
#include "pgo/files/binary_profile.h"
#include "pgo/files/profile_formats.h"
#include "pgo/model/text_syntax.h"

struct profile_reader {
    struct sample_profile *profile;
    struct cursor cursor;
    u32 flags; /* of the section being read */
    bool has_vtables;
    u32_vec names;
    context_vec contexts;
};

static void reader_free(struct profile_reader *reader)
{
    vec_free(&reader->names);
    vec_free(&reader->contexts);
}

static u64 number(struct profile_reader *reader)
{
    return cursor_uleb(&reader->cursor);
}

/* Repeats for a count that is read first, or until the data fails. */
#define for_each_item(reader)                                                                      \
    for (u64 left_ = number(reader); left_ && !(reader)->cursor.failed; left_--)

static place read_place(struct profile_reader *reader)
{
    u32 offset = (u32)number(reader);
    return place_at(offset, (u32)number(reader));
}

static struct error *read_index(struct profile_reader *reader, size_t count, size_t *index)
{
    *index = number(reader);
    if (*index >= count)
        cursor_fail(&reader->cursor);
    return cursor_check(&reader->cursor, "a reference to a name");
}

static struct error *read_name(struct profile_reader *reader, u32 *name)
{
    size_t index;
    TRY(read_index(reader, reader->names.count, &index));
    *name = reader->names.items[index];
    return NULL;
}

static void skip_summary(struct profile_reader *reader)
{
    for (int i = 0; i < 5; i++)
        number(reader);
    for_each_item (reader)
        for (int i = 0; i < 3; i++)
            number(reader);
}

static struct error *read_names(struct profile_reader *reader)
{
    struct name_table *names = reader->profile->names;
    reader->names.count = 0;
    for_each_item (reader) {
        u32 name;
        if (reader->flags & NAMES_HAVE_FIXED_LENGTH) {
            TRY(name_table_add_hash(names, cursor_u64(&reader->cursor), &name));
        } else if (reader->flags & NAMES_ARE_MD5) {
            TRY(name_table_add_hash(names, number(reader), &name));
        } else {
            const char *text = cursor_text(&reader->cursor);
            TRY(name_table_add(names, text, strlen(text), &name));
        }
        TRY(vec_push(&reader->names, name));
    }
    return NULL;
}

static struct error *read_contexts(struct profile_reader *reader)
{
    for_each_item (reader) {
        struct context_node *node = &reader->profile->root;
        u64 depth = number(reader);
        TRY(check_context_depth(NULL, depth));
        if (!depth)
            cursor_fail(&reader->cursor);
        for (place call = 0; depth; depth--, call = read_place(reader)) {
            u32 name;
            TRY(read_name(reader, &name));
            TRY_ALLOC(node = context_child(reader->profile, node, call, name));
        }
        TRY(vec_push(&reader->contexts, node));
    }
    return NULL;
}

static struct error *read_title(struct profile_reader *reader, struct function_samples **samples)
{
    if (reader->profile->has_contexts) {
        size_t index;
        TRY(read_index(reader, reader->contexts.count, &index));
        *samples = context_samples(reader->profile, reader->contexts.items[index]);
    } else {
        u32 name;
        TRY(read_name(reader, &name));
        *samples = top_level_samples(reader->profile, name);
    }
    return *samples ? NULL : error_no_memory();
}

static struct error *read_inlinee(struct profile_reader *reader, struct function_samples *caller,
                                  int depth, struct function_samples **samples)
{
    place where = read_place(reader);
    TRY(check_context_depth(NULL, (u64)depth + 2));
    u32 name;
    TRY(read_name(reader, &name));
    TRY_ALLOC(*samples = samples_inlinee(reader->profile, caller, where, name));
    return NULL;
}

static struct error *read_body_count(struct profile_reader *reader,
                                     struct function_samples *samples)
{
    place where = read_place(reader);
    TRY(samples_add_body(reader->profile, samples, where, number(reader)));
    for_each_item (reader) {
        u32 name;
        TRY(read_name(reader, &name));
        TRY(samples_add_target(reader->profile, samples, where, name, number(reader)));
    }
    return NULL;
}

static struct error *read_body(struct profile_reader *reader, struct function_samples *samples,
                               int depth)
{
    count_add(&samples->total, number(reader));
    for_each_item (reader)
        TRY(read_body_count(reader, samples));
    for_each_item (reader) {
        struct function_samples *inlinee;
        TRY(read_inlinee(reader, samples, depth, &inlinee));
        TRY(read_body(reader, inlinee, depth + 1));
    }
    return reader->has_vtables && number(reader) ? error_new("vtable counts are not supported")
                                                 : NULL;
}

static struct error *read_profiles(struct profile_reader *reader)
{
    while (cursor_left(&reader->cursor)) {
        u64 head = number(reader);
        struct function_samples *samples;
        TRY(read_title(reader, &samples));
        count_add(&samples->head, head);
        TRY(read_body(reader, samples, 0));
    }
    return NULL;
}

static struct error *read_metadata_of(struct profile_reader *reader,
                                      struct function_samples *samples, int depth)
{
    if (reader->flags & METADATA_HAS_CHECKSUMS)
        samples->checksum = number(reader);
    if (reader->flags & METADATA_HAS_ATTRIBUTES)
        samples->attributes = (u8)number(reader);
    if (reader->profile->has_contexts)
        return NULL;
    for_each_item (reader) {
        struct function_samples *inlinee;
        TRY(read_inlinee(reader, samples, depth, &inlinee));
        TRY(read_metadata_of(reader, inlinee, depth + 1));
    }
    return NULL;
}

static struct error *read_metadata(struct profile_reader *reader)
{
    reader->profile->has_probes = reader->flags & METADATA_HAS_CHECKSUMS;
    while (cursor_left(&reader->cursor)) {
        struct function_samples *samples;
        TRY(read_title(reader, &samples));
        TRY(read_metadata_of(reader, samples, 0));
    }
    return NULL;
}

static struct error *read_section(struct profile_reader *reader, u64 type)
{
    struct sample_profile *profile = reader->profile;
    switch (type) {
    case SECTION_SUMMARY:
        if (profile->root.children.count)
            return error_new("the summary is not the first section");
        profile->has_contexts = reader->flags & SUMMARY_HAS_CONTEXTS;
        profile->has_fs_discriminators = reader->flags & SUMMARY_HAS_FS_DISCRIMINATORS;
        profile->is_preinlined = reader->flags & SUMMARY_IS_PREINLINED;
        reader->has_vtables = reader->flags & SUMMARY_HAS_VTABLES;
        return NULL;
    case SECTION_NAMES:
        return read_names(reader);
    case SECTION_CONTEXTS:
        return profile->has_contexts ? read_contexts(reader) : NULL;
    case SECTION_PROFILES:
        return read_profiles(reader);
    case SECTION_METADATA:
        return read_metadata(reader);
    default:
        return NULL;
    }
}

static struct error *decompress(struct profile_reader *reader, u8 **plain)
{
    u64 origin = cursor_offset(&reader->cursor);
    uLongf size = number(reader);
    struct bytes packed = cursor_bytes(&reader->cursor, number(reader));
    if (!expands_too_far(packed.size, size)) {
        TRY_ALLOC(*plain = malloc(size + 1));
        if (uncompress(*plain, &size, packed.data, packed.size) == Z_OK) {
            reader->cursor = cursor_over((struct bytes){*plain, size}, 0);
            return NULL;
        }
    }
    return error_new("cannot decompress the section at offset %" PRIu64, origin);
}

static struct error *read_sections(struct profile_reader *reader)
{
    struct cursor table = reader->cursor;
    size_t unclaimed = cursor_left(&table);
    for (u64 left = cursor_u64(&table); left && !table.failed; left--) {
        u64 type = cursor_u64(&table), flags = cursor_u64(&table);
        struct cursor file = table;
        cursor_seek(&file, cursor_u64(&table));
        reader->cursor = cursor_split(&file, cursor_u64(&table));
        reader->flags = (u32)(flags >> 32);
        /* They could cost time out of all proportion to the file. */
        if (__builtin_sub_overflow(unclaimed, cursor_left(&reader->cursor), &unclaimed))
            return error_new("its sections overlap");
        AUTO_FREE u8 *plain = NULL;
        if ((flags & SECTION_IS_COMPRESSED) && cursor_left(&reader->cursor))
            TRY(decompress(reader, &plain));
        TRY(read_section(reader, type));
        TRY(cursor_check(&reader->cursor, "a section"));
    }
    return cursor_check(&table, "the section table");
}

static struct error *read_file(struct profile_reader *reader)
{
    u64 magic = number(reader), version = number(reader);
    if (version != BINARY_PROFILE_VERSION)
        return error_new("version %" PRIu64 " of the format is not supported", version);
    if (magic == EXTENSIBLE_PROFILE_MAGIC)
        return read_sections(reader);
    skip_summary(reader);
    TRY(read_names(reader));
    TRY(read_profiles(reader));
    return cursor_check(&reader->cursor, "the profile");
}

bool profile_is_binary(struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes, 0);
    u64 magic = cursor_uleb(&cursor);
    return magic == BINARY_PROFILE_MAGIC || magic == EXTENSIBLE_PROFILE_MAGIC;
}

struct error *profile_parse_binary(struct sample_profile *profile, const char *name,
                                   struct bytes bytes)
{
    SCOPED(reader_free) struct profile_reader reader = {profile, .cursor = cursor_over(bytes, 0)};
    TRY(sample_profile_start_filling(profile));
    struct error *error = read_file(&reader);
    sample_profile_end_filling(profile);
    return error_context(error, "%s", name);
}
