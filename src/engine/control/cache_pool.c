#include "engine/control/cache_pool.h"

#include <stdio.h>
#include <sys/stat.h>

enum { MOST_CACHES = 32, MOST_CODE = 128 << 20 };

struct pooled_cache {
    u64 program;
    struct cache *cache;
};

u64 cache_pool_program(pid_t tid)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return stat(path, &file) == 0 ? hash_pair(file.st_dev, file.st_ino) : 0;
}

static struct cache *take_at(struct cache_pool *pool, size_t index)
{
    struct pooled_cache *entry = &pool->caches.items[index];
    struct cache *cache = entry->cache;
    memmove(entry, entry + 1, (--pool->caches.count - index) * sizeof *entry);
    return cache;
}

static bool is_overfull(const struct cache_pool *pool)
{
    size_t code = 0;
    vec_for_each (entry, &pool->caches)
        code += entry->cache->translation.used;
    return pool->caches.count > MOST_CACHES || code > MOST_CODE;
}

void cache_pool_put(struct cache_pool *pool, u64 program, struct cache *cache)
{
    if (!cache_retire(cache) ||
        error_discard(vec_push(&pool->caches, (struct pooled_cache){program, cache})))
        cache_close(cache);
    while (is_overfull(pool))
        cache_close(take_at(pool, 0));
}

struct cache *cache_pool_take(struct cache_pool *pool, u64 program)
{
    for (size_t i = pool->caches.count; i-- > 0;)
        if (pool->caches.items[i].program == program)
            return take_at(pool, i);
    return NULL;
}

void cache_pool_free(struct cache_pool *pool)
{
    vec_for_each (entry, &pool->caches)
        cache_close(entry->cache);
    vec_free(&pool->caches);
}
