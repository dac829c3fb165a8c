/* One thread's stay in a cache: from entering with its original registers, through the questions
 * that it asks on the way, to leaving with its original registers again. All zeros is no visit. */
#pragma once

#include "engine/cache/cache.h"
#include "engine/cache/pacing.h"

/* The way that a thread went: whole edges, and then a part of a fragment. */
struct path {
    const struct edge *edges; /* all of the cache's; valid until it next translates */
    const u32 *numbers;       /* oldest first */
    size_t count;
    u64 after; /* where the last edge led, and the part starts */
    struct path_part {
        u32 size, instructions, not_taken, version;
    } part;
};

/* Where the edge with that index led. */
static inline u64 path_target(const struct path *path, size_t index)
{
    return index + 1 < path->count ? path->edges[path->numbers[index + 1]].start : path->after;
}

struct visit {
    struct cache *cache;
    struct tracee *tracee;
    struct context *context;
    size_t context_index;
    u64 gs_base;
    u32 granted;            /* the position in the log that it was given last */
    u32 start;              /* of what it logs now */
    u32 unread, unread_end; /* what it logged before its last question */
    u64 target;             /* of that question */
    bool is_dismissed;
    u64 cycles; /* of the time-stamp counter, spent in fragments; adds up over visits */
};

static inline bool visit_is_on(const struct visit *visit)
{
    return visit->context != NULL;
}

/* Sends a stopped thread into the cache and resumes it, unless there is an obstacle. */
MUST_CHECK struct error *visit_begin(struct visit *visit, struct cache *cache,
                                     struct tracee *tracee, const struct registers *registers,
                                     const struct visit_terms *terms, enum obstacle *obstacle);

/* Whether the thread has a question. It may be polling, or at a STOP_SYSCALL. Then call
 * visit_hear(), and in either order visit_take_path() and one of visit_answer() and
 * visit_dismiss(). */
static inline bool visit_is_asking(const struct visit *visit)
{
    return visit->context && __atomic_load_n(&visit->context->is_asking, __ATOMIC_ACQUIRE);
}

MUST_CHECK struct error *visit_hear(struct visit *visit);
/* The path lies in the spare capacity of `storage`. */
MUST_CHECK struct error *visit_take_path(struct visit *visit, u32_vec *storage, struct path *path);
/* Lets it go on, or dismisses it if there is an obstacle. */
MUST_CHECK struct error *visit_answer(struct visit *visit, const struct visit_terms *terms);
/* Has it come to a STOP_SYSCALL. */
void visit_dismiss(struct visit *visit);
/* Resumes it, if it has stopped for an answer that lets it go on. */
MUST_CHECK struct error *visit_continue(struct visit *visit);

struct departure {
    struct registers registers;
    struct path path;
    /* The next instruction has to run in place: entering the cache again would not get past it. */
    bool must_step;
    bool is_mid_instruction; /* the next instruction had begun, and has been undone */
};

/* Ends the visit at any stop. The thread gets its original registers, and its signal the original
 * address; a fault or a trap of the cache's own is dropped. After a STOP_SYSCALL it is still inside
 * the call that stopped it, which does nothing. */
MUST_CHECK struct error *visit_end(struct visit *visit, u32_vec *storage,
                                   struct departure *departure);

struct visit_host {
    void *context;
    struct error *(*answer)(void *context); /* its question, as visit_is_asking() describes */
    struct pacing *pacing;
    u32_vec *storage; /* for the last path */
    bool wants_end;
};

/* At any stop: resumes a thread that has only come for an answer, and else ends the visit. */
MUST_CHECK struct error *visit_take_stop(struct visit *visit, const struct visit_host *host,
                                         struct departure *departure);
/* For a thread that is gone. */
void visit_abandon(struct visit *visit);
