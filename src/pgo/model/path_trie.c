#include "pgo/model/path_trie.h"

struct error *path_trie_add(struct path_trie *trie, const u32 *labels, size_t count, u32 *path)
{
    size_t shared = 0, most = MIN(count, trie->latest.count);
    while (shared < most && trie->latest.items[shared].label == labels[shared])
        shared++;
    *path = shared ? trie->latest.items[shared - 1].path : EMPTY_PATH;
    if (shared < count)
        trie->latest.count = shared;
    for (size_t i = shared; i < count; i++) {
        TRY(path_trie_extend(trie, *path, labels[i], path));
        TRY(vec_push(&trie->latest, (struct path_step){labels[i], *path}));
    }
    return NULL;
}

struct error *path_trie_labels(const struct path_trie *trie, u32 path, u32_vec *labels)
{
    size_t first = labels->count;
    for (; path != EMPTY_PATH; path = path_parent(trie, path))
        TRY(vec_push(labels, path_last(trie, path)));
    if (labels->count > first)
        labels_reverse(labels->items + first, labels->count - first);
    return NULL;
}

void path_trie_free(struct path_trie *trie)
{
    map_free(&trie->steps);
    vec_free(&trie->latest);
}

void labels_reverse(u32 *labels, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        u32 label = labels[i];
        labels[i] = labels[count - 1 - i];
        labels[count - 1 - i] = label;
    }
}

/* The first position from `start` on where a block of `size` labels repeats the one before it, or
 * `count`. Comparing from a block's end lets one mismatch rule out many positions. */
static size_t find_repeat(const u32 *labels, size_t count, size_t size, size_t start)
{
    while (start + size <= count) {
        size_t end = start + size;
        while (end > start && labels[end - 1] == labels[end - 1 - size])
            end--;
        if (end == start)
            return start;
        start = end;
    }
    return count;
}

void labels_shorten(u32_vec *labels, i64 limit, i64 depth)
{
    u32 *items = labels->items;
    for (size_t size = 1; size <= labels->count / 2 && size <= (u64)limit; size++) {
        for (size_t at = size;
             (at = find_repeat(items, labels->count, size, at)) < labels->count;) {
            labels->count -= size;
            memmove(items + at, items + at + size, (labels->count - at) * sizeof *items);
        }
    }
    if ((u64)depth < labels->count) {
        memmove(items, items + labels->count - depth, (size_t)depth * sizeof *items);
        labels->count = (size_t)depth;
    }
}
