/* Gives each sequence of labels a dense id. Sequences share their beginnings, as call stacks do. */
#pragma once

#include "base/map.h"

enum { EMPTY_PATH = 0 };

struct path_step {
    u32 label, path;
};

/* All zeros holds only the empty path. */
struct path_trie {
    struct map steps; /* (shorter path, label); a path's id is its entry's index plus one */
    VEC(struct path_step) latest; /* the path that was last added whole */
};

/* Ids are below this. */
static inline size_t path_trie_size(const struct path_trie *trie)
{
    return trie->steps.entries.count + 1;
}

static inline u32 path_parent(const struct path_trie *trie, u32 path)
{
    return (u32)trie->steps.entries.items[path - 1].key1;
}

static inline u32 path_last(const struct path_trie *trie, u32 path)
{
    return (u32)trie->steps.entries.items[path - 1].key2;
}

MUST_CHECK static inline struct error *path_trie_extend(struct path_trie *trie, u32 path, u32 label,
                                                        u32 *longer)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&trie->steps, path, label));
    *longer = (u32)(entry - trie->steps.entries.items) + 1;
    return NULL;
}

MUST_CHECK struct error *path_trie_add(struct path_trie *trie, const u32 *labels, size_t count,
                                       u32 *path);
/* Appends the labels of `path`, first to last. */
MUST_CHECK struct error *path_trie_labels(const struct path_trie *trie, u32 path, u32_vec *labels);
void path_trie_free(struct path_trie *trie);

void labels_reverse(u32 *labels, size_t count);
/* Removes each block of up to `limit` labels that repeats the block before it, and then keeps the
 * last `depth` labels. A negative number is no limit. */
void labels_shorten(u32_vec *labels, i64 limit, i64 depth);
