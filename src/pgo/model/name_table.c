#include "pgo/model/name_table.h"

#include <md5.h>
#include <stdio.h>

#include "base/cursor.h"

struct error *name_table_add(struct name_table *names, const char *text, size_t length, u32 *name)
{
    TRY(interner_add(&names->texts, text, length, name));
    return vec_extend_to(&names->details, names->texts.strings.count);
}

struct error *name_table_add_canonical(struct name_table *names, const char *text, u32 *name)
{
    return name_table_add(names, text, canonical_length(text), name);
}

struct error *name_table_add_hash(struct name_table *names, u64 guid, u32 *name)
{
    char text[24];
    TRY(name_table_add(names, text, (size_t)snprintf(text, sizeof text, "%" PRIu64, guid), name));
    names->details.items[*name] = (struct name_details){.guid = guid, .is_hash = true};
    return NULL;
}

struct error *name_table_add_frame(struct name_table *names, u32 name, place where, u32 *frame)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&names->frames, name, where));
    *frame = (u32)(entry - names->frames.entries.items);
    return NULL;
}

void name_table_free(struct name_table *names)
{
    interner_free(&names->texts);
    vec_free(&names->details);
    map_free(&names->frames);
}

u64 name_guid(const struct name_table *names, u32 name)
{
    struct name_details *details = &names->details.items[name];
    if (!details->guid && !details->is_hash)
        details->guid = guid_of_text(name_text(names, name), names->texts.strings.items[name].size);
    return details->guid;
}

int name_compare(const struct name_table *names, u32 left, u32 right)
{
    if (left == right)
        return 0;
    const struct name_details *a = &names->details.items[left], *b = &names->details.items[right];
    if (a->is_hash != b->is_hash)
        return a->is_hash ? -1 : 1;
    return a->is_hash ? COMPARE(a->guid, b->guid)
                      : strcmp(name_text(names, left), name_text(names, right));
}

int name_compare_ids(const void *left, const void *right, void *names)
{
    return name_compare(names, *(const u32 *)left, *(const u32 *)right);
}

u64 guid_of_text(const char *text, size_t length)
{
    MD5_CTX context;
    u8 digest[MD5_DIGEST_LENGTH];
    MD5Init(&context);
    MD5Update(&context, (const u8 *)text, length);
    MD5Final(digest, &context);
    return load_u64(digest);
}

size_t length_without_suffixes(const char *text, const char *const *suffixes, size_t count)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < count; i++) {
        const char *dot = memrchr(text, '.', length);
        if (!dot)
            break;
        size_t size = strlen(suffixes[i]), start = (size_t)(dot - text);
        if (suffixes[i][size - 1] == '.')
            start -= size - 1;
        if (start < length && size <= length - start &&
            memcmp(text + start, suffixes[i], size) == 0)
            length = start;
    }
    return length;
}

size_t canonical_length(const char *text)
{
    static const char *const suffixes[] = {".llvm.", ".part."};
    return length_without_suffixes(text, suffixes, COUNT_OF(suffixes));
}
