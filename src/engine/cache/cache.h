/* The code cache of one address space: finds or makes the fragment for an address, links fragments
 * to each other, and drops those whose original has changed. Threads may run in it meanwhile. */
#pragma once

#include "engine/cache/code_view.h"
#include "engine/cache/x86/translation.h"

enum { CACHE_MAX_CONTEXTS = 256 };

/* Why the code at an address has no fragment. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SYSCALL,
    OBSTACLE_INSTRUCTION, /* it must run in place, or it will fault */
    OBSTACLE_RSEQ,
    OBSTACLE_BREAKPOINT,
    OBSTACLE_FULL,    /* see cache_flush() */
    OBSTACLE_CROWDED, /* no context is free */
};

struct cache_options {
    struct cache_size size;
    /* For a process that also runs unwatched: then even code in files can change unseen. */
    bool checks_all_code;
};

struct destination {
    u32 fragment;     /* 0 if there is none now */
    u32 first_link;   /* the edges that go here */
    u32 landing_link; /* 0 if no indirect branch is known to come here */
};

struct cache {
    struct code_view *view;
    bool checks_all_code;
    struct cache_memory memory;
    struct translation translation;
    struct map addresses; /* its entries match `destinations` */
    VEC(struct destination) destinations;
    struct map pages; /* address -> the newest fragment that starts there */
    size_t visitors;  /* threads in it */
    u64 taken_contexts[CACHE_MAX_CONTEXTS / 64];
    size_t prepared_contexts;
};

/* Maps a new cache into the process of a thread that is where kernel/injection.h needs it. It
 * borrows the view, and listens to its changes. */
MUST_CHECK struct error *cache_create(const struct cache_options *options, struct code_view *view,
                                      struct tracee *tracee, struct cache **cache);
/* Frees perfloom's side: see also cache_memory_unmap(). */
void cache_close(struct cache *cache);
DEFINE_OWNED(cache, cache_close);

/* Fails for a thread with a shadow stack, which calls and returns in the cache would not keep. */
MUST_CHECK struct error *cache_check_stack(const struct tracee *tracee);

struct cache_request {
    const struct tracee *tracee;
    u64 address;
    bool is_indirect; /* an indirect branch led here */
    bool is_suspect;  /* a fragment that is there already may have failed its check */
    u32 ahead;        /* how many more fragments to make of what may run next */
};

/* Gives the place of the fragment, or an obstacle. */
MUST_CHECK struct error *cache_find(struct cache *cache, const struct cache_request *request,
                                    u32 *place, enum obstacle *obstacle);
/* Drops the fragments that hold any of [start, end). A thread that is in one runs to its end. */
void cache_invalidate(struct cache *cache, u64 start, u64 end);

size_t cache_room(const struct cache *cache);
/* Drops everything, to make room. It must have no visitors. */
MUST_CHECK struct error *cache_flush(struct cache *cache);

/* NULL if none is free. */
struct context *cache_take_context(struct cache *cache, size_t *index);
void cache_return_context(struct cache *cache, size_t index);
