#include "base/build_id.h"

#include <elf.h>
#include <stdio.h>

#include "base/cursor.h"

struct build_id build_id_from(struct bytes bytes)
{
    struct build_id id = {.size = (u8)MIN(bytes.size, (size_t)BUILD_ID_MAX)};
    if (id.size)
        memcpy(id.bytes, bytes.data, id.size);
    return id;
}

struct build_id build_id_from_notes(struct bytes notes)
{
    struct cursor cursor = cursor_over(notes, 0);
    while (cursor_left(&cursor)) {
        Elf64_Nhdr header;
        cursor_read(&cursor, &header, sizeof header);
        const u8 *name = cursor_take(&cursor, align_up(header.n_namesz, 4));
        const u8 *value = cursor_take(&cursor, align_up(header.n_descsz, 4));
        if (!cursor.failed && header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof "GNU" &&
            memcmp(name, "GNU", sizeof "GNU") == 0)
            return build_id_from((struct bytes){value, header.n_descsz});
    }
    return (struct build_id){0};
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return memcmp(a->bytes, b->bytes, BUILD_ID_MAX) == 0;
}

const char *build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
    text[0] = '\0';
    for (size_t i = 0; i < id->size; i++)
        snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
    return text;
}
