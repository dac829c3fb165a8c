/* Branch samples with no hardware: a thread runs its next taken branches in the code cache and goes
 * back to native code. A thread is under ptrace only for the length of a burst, so nothing needs to
 * be told of new threads, forks, execs or mappings. See docs/code-cache.md.
 *
 * A burst goes on across system calls, which may block, so bursts are started and then finish
 * later, in any order. All calls must come from one thread of perfloom, and SIGCHLD must be blocked
 * in all of them. */
#pragma once

#include "engine/burst/burst.h"
#include "kernel/watched_call.h"

struct burster;

/* It adds to `damage` until it is closed. */
MUST_CHECK struct error *burster_create(const struct burst_callbacks *callbacks,
                                        struct call_damage *damage, struct burster **burster);
/* Cuts the bursts in progress, and unmaps the cache from the processes that still live. */
void burster_close(struct burster *burster);
DEFINE_OWNED(burster, burster_close);

/* From now on a burst is complete once it has cost about a millisecond in stops and
 * translations, as it soon does in new code or among system calls. */
void burster_limit_effort(struct burster *burster);

/* Stops the thread, unnoticed, and begins a burst. With 0 branches it only calls `started`, which
 * makes a timer sample. Trouble with the thread is reported to `finished`; an error means that
 * perfloom itself cannot go on. */
MUST_CHECK struct error *burster_start(struct burster *burster, pid_t pid, pid_t tid, u32 branches,
                                       void *cookie);
/* Call burster_serve() as soon as this polls readable: a thread is waiting. */
int burster_fd(const struct burster *burster);
/* Does whatever the bursts in progress need. It waits no more than a moment. */
MUST_CHECK struct error *burster_serve(struct burster *burster);
size_t burster_active(const struct burster *burster);
