/* The memory that perfloom shares with a process. From its start: the table for indirect branches
 * and the code, which the process can only read and run; then one context for each thread that is
 * in the cache. A child of the process does not inherit it. */
#pragma once

#include "kernel/proc_maps.h"
#include "kernel/tracee.h"

enum { LOG_HALF = 1 << 16 };
enum { LOOKUP_SLOTS = 1 << 16, LOOKUP_SIZE = LOOKUP_SLOTS * sizeof(u32) };

/* What a thread in the cache reaches through gs. The program can write to it, so trust nothing. */
struct context {
    u64 rax, rcx, rdx, r11, rsi, rdi, spare; /* where registers wait while the cache borrows them */
    u64 target;                              /* the original address that it is going to */
    u32 position;                            /* of its next entry in the log */

    /* The mailbox, on a cache line that perfloom can poll without slowing the thread. */
    _Alignas(128) u32 is_asking;
    u32 patience;            /* how long it polls for an answer before it stops */
    u64 answer;              /* the routine to go to */
    u64 next;                /* the fragment that the `resume` routine enters */
    u32 entered_at, left_at; /* the low half of the time-stamp counter */
    u64 self, gs_base, tail; /* for finding its own way out */

    /* The edges that it took. It asks for more room when it comes to the end of a half, and can go
     * on in the other one while this is read. */
    _Alignas(128) u32 log[2 * LOG_HALF];
};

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
