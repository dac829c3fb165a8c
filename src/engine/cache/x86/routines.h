/* The code that all fragments share, by which a thread talks to perfloom from inside the cache.
 *
 * `leave` says in the mailbox that the thread needs something, and polls for the answer. With none
 * in time it knocks and sleeps, by two calls of futex, unless the program has forbidden those. If
 * perfloom is gone, the thread puts its registers back and goes on in the original code. */
#pragma once

#include "engine/cache/x86/translation.h"
#include "kernel/confinement.h"

/* Writes them at the start of the code. */
void routines_write(struct translation *translation);
/* Readies a context for its first use. */
void routines_prepare_context(struct translation *translation, const struct cache_memory *memory,
                              size_t index);
/* Tells them what the program allows. */
void routines_confine(struct cache_memory *memory, const struct confinement *confinement);
