/* Finds the fragment for an address, and keeps the branches of a translation leading to the right
 * ones. Each address has the list of the links that go to it, so that they are all linked as soon
 * as it has a fragment, and all unlinked when that is dropped. */
#pragma once

#include "base/map.h"
#include "engine/cache/x86/fragment.h"

struct destination {
    u32 fragment;   /* 0 if there is none now */
    u32 first_link; /* of those that go here */
    u32 way_out; /* for the landing of one edge, which has nothing else: the edge that counts it */
    u32 landing; /* 0 if no indirect branch is known to come here */
};

/* Set the first two fields, and zero the rest. */
struct cache_linker {
    struct translation *translation;
    u32 *lookup;
    struct map addresses; /* and the edge, for such a landing; its entries match `destinations` */
    VEC(struct destination) destinations;
    struct map pages; /* address -> the newest fragment that starts there */
};

u32 linker_fragment_at(const struct cache_linker *linker, u64 address);
/* These two need translation_make_room() first. */
MUST_CHECK struct error *linker_add_fragment(struct cache_linker *linker,
                                             const struct fragment_plan *plan);
MUST_CHECK struct error *linker_add_landing(struct cache_linker *linker, u64 address, u32 from);
/* Drops the fragments that hold any of [start, end). A thread that is in one runs to its end. */
void linker_invalidate(struct cache_linker *linker, u64 start, u64 end);

/* Leads its links to that fragment, or with 0 out of the cache. */
void linker_relink(const struct cache_linker *linker, struct destination *destination,
                   u32 fragment);
/* Takes on a destination that has been moved to an address which has none. */
MUST_CHECK struct error *linker_adopt(struct cache_linker *linker, u64 address, u32 from,
                                      struct destination destination);
/* Forgets every address, and leaves the code as it is. */
void linker_clear(struct cache_linker *linker);
void linker_free(struct cache_linker *linker);
