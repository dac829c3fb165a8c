/* Gives each distinct string of bytes a dense id, from 0, and one lasting copy that is aligned to 8
 * and followed by a NUL. All zeros is an empty interner. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

struct interner {
    VEC(struct bytes) strings; /* by id */
    struct map by_hash;        /* (hash, how many strings had that hash before) */
    struct arena arena;
};

MUST_CHECK struct error *interner_add(struct interner *interner, const void *data, size_t size,
                                      u32 *id);
bool interner_find(const struct interner *interner, const void *data, size_t size, u32 *id);
void interner_free(struct interner *interner);

MUST_CHECK static inline struct error *interner_add_text(struct interner *interner,
                                                         const char *text, u32 *id)
{
    return interner_add(interner, text, strlen(text), id);
}

static inline const char *interner_text(const struct interner *interner, u32 id)
{
    return (const char *)interner->strings.items[id].data;
}
