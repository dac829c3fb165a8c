#include "base/interner.h"

/* On a miss, `collisions` is the second key under which the string belongs. */
static bool find(const struct interner *interner, struct bytes wanted, u64 hash, u64 *collisions,
                 u32 *id)
{
    const struct map_entry *entry;
    for (*collisions = 0; (entry = map_find(&interner->by_hash, hash, *collisions));
         ++*collisions) {
        struct bytes known = interner->strings.items[entry->value];
        if (known.size == wanted.size &&
            (!wanted.size || memcmp(known.data, wanted.data, wanted.size) == 0)) {
            *id = (u32)entry->value;
            return true;
        }
    }
    return false;
}

bool interner_find(const struct interner *interner, const void *data, size_t size, u32 *id)
{
    u64 collisions;
    return find(interner, (struct bytes){data, size}, hash_bytes(data, size), &collisions, id);
}

struct error *interner_add(struct interner *interner, const void *data, size_t size, u32 *id)
{
    u64 hash = hash_bytes(data, size), collisions;
    if (find(interner, (struct bytes){data, size}, hash, &collisions, id))
        return NULL;

    const u8 *copy;
    TRY_ALLOC(copy = arena_copy(&interner->arena, data, size));
    TRY(vec_reserve(&interner->strings, 1));
    *id = (u32)interner->strings.count;
    TRY(map_set(&interner->by_hash, hash, collisions, *id));
    return vec_push(&interner->strings, (struct bytes){copy, size});
}

void interner_free(struct interner *interner)
{
    vec_free(&interner->strings);
    map_free(&interner->by_hash);
    arena_free(&interner->arena);
}
