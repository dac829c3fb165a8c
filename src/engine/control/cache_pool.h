/* The caches of processes that have ended, each waiting for another that runs the same program. A
 * build or a script starts the same few programs over and over. All zeros is empty. */
#pragma once

#include "engine/cache/cache.h"

struct cache_pool {
    VEC(struct pooled_cache) caches; /* the oldest first */
};

/* Takes over a cache that has no tenants, and whose process will never run in it again. */
void cache_pool_put(struct cache_pool *pool, u64 program, struct cache *cache);
/* NULL if there is none for that program. */
struct cache *cache_pool_take(struct cache_pool *pool, u64 program);
void cache_pool_free(struct cache_pool *pool);

/* What tells the program of a live thread from others, or 0. */
u64 cache_pool_program(pid_t tid);
