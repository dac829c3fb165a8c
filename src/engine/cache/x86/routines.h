/* The code by which a thread talks to perfloom from inside the cache.
 *
 * `leave` says in the mailbox that the thread needs something, and polls for the answer: `resume`
 * or `stop`. With no answer in time, or at `stop`, it makes a harmless system call, which ptrace
 * turns into a stop. If there is still no answer after that, perfloom is gone: the thread puts its
 * registers back and goes on in the original code. */
#pragma once

#include "engine/cache/x86/translation.h"

/* Writes them at the start of the code. */
MUST_CHECK struct error *routines_write(struct translation *translation,
                                        const struct cache_memory *memory);
/* Readies the context with that index for its first use. */
void routines_prepare_context(const struct translation *translation,
                              const struct cache_memory *memory, size_t index);
