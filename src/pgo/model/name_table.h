/* Function names as dense ids, their GUIDs, and frames: a name with a place in that function. */
#pragma once

#include "base/interner.h"

/* A line offset or probe index, and a discriminator. Places sort as numbers. */
typedef u64 place;

static inline place place_at(u32 offset, u32 discriminator)
{
    return (u64)offset << 32 | discriminator;
}

static inline u32 place_offset(place where)
{
    return (u32)(where >> 32);
}

static inline u32 place_discriminator(place where)
{
    return (u32)where;
}

struct name_details {
    u64 guid;     /* 0 until asked for */
    bool is_hash; /* only the GUID is known, and the text is that number */
};

/* All zeros is an empty table. */
struct name_table {
    struct interner texts;
    VEC(struct name_details) details;
    struct map frames; /* (name, place); a frame's id is its entry's index */
};

MUST_CHECK struct error *name_table_add(struct name_table *names, const char *text, size_t length,
                                        u32 *name);
/* Without the suffixes that compilers add to copies of a function. */
MUST_CHECK struct error *name_table_add_canonical(struct name_table *names, const char *text,
                                                  u32 *name);
MUST_CHECK struct error *name_table_add_hash(struct name_table *names, u64 guid, u32 *name);
MUST_CHECK struct error *name_table_add_frame(struct name_table *names, u32 name, place where,
                                              u32 *frame);
void name_table_free(struct name_table *names);

u64 name_guid(const struct name_table *names, u32 name);
int name_compare(const struct name_table *names, u32 left, u32 right);
/* For vec_sort_with() over ids, with the table as its context. */
int name_compare_ids(const void *left, const void *right, void *names);

static inline const char *name_text(const struct name_table *names, u32 name)
{
    return interner_text(&names->texts, name);
}

static inline u32 frame_name(const struct name_table *names, u32 frame)
{
    return (u32)names->frames.entries.items[frame].key1;
}

static inline place frame_place(const struct name_table *names, u32 frame)
{
    return names->frames.entries.items[frame].key2;
}

/* The first 8 bytes of the text's MD5. */
u64 guid_of_text(const char *text, size_t length);
/* The length without a final `.llvm.N`, and then without a final `.part.N`. */
size_t canonical_length(const char *text);
/* The length without each of these suffixes in turn. One that ends in a dot takes a last word. */
size_t length_without_suffixes(const char *text, const char *const *suffixes, size_t count);
