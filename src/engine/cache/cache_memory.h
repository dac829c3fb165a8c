/* The memory that perfloom shares with a process. From its start: the table for indirect branches
 * and the code, which the process can only read and run; then one context for each thread that is
 * in the cache. A child of the process does not inherit it. */
#pragma once

#include "engine/cache/x86/context.h"
#include "kernel/proc_maps.h"
#include "kernel/tracee.h"

enum { LOOKUP_SLOTS = 1 << 16, LOOKUP_SIZE = LOOKUP_SLOTS * sizeof(u32) };

struct cache_size {
    u32 code; /* in bytes */
    u32 contexts;
};

struct cache_memory {
    struct cache_size size;
    u8 *local;
    u64 remote;
    u64 inode;
    size_t populated; /* of the code */
};

/* The thread must be where kernel/injection.h needs it. `maps` are its process's. */
MUST_CHECK struct error *cache_memory_map(struct cache_memory *memory, struct cache_size size,
                                          struct tracee *tracee, const struct proc_maps *maps);
/* Takes it out of the process, none of whose threads may be in it. */
MUST_CHECK struct error *cache_memory_unmap(const struct cache_memory *memory,
                                            struct tracee *tracee);
/* Frees perfloom's side. */
void cache_memory_close(struct cache_memory *memory);
/* False after an exec, and in any process that does not share the address space. */
bool cache_memory_is_in(const struct cache_memory *memory, const struct proc_maps *maps);
/* Gives its pages back to the system, leaving zeros. No thread may be in it. */
void cache_memory_release(struct cache_memory *memory);
/* Readies the code up to `end` in large steps, which saves both sides many page faults. */
void cache_memory_populate(struct cache_memory *memory, size_t end);

static inline u32 *cache_memory_lookup(const struct cache_memory *memory)
{
    return (u32 *)memory->local;
}

static inline u8 *cache_memory_code(const struct cache_memory *memory)
{
    return memory->local + LOOKUP_SIZE;
}

/* The address in the process of something in the shared memory. */
static inline u64 cache_memory_address(const struct cache_memory *memory, const void *local)
{
    return memory->remote + (u64)((const u8 *)local - memory->local);
}

struct context *cache_memory_context(const struct cache_memory *memory, size_t index);
