/* Works out the program's own state from that of a thread which has stopped in the cache. */
#pragma once

#include "engine/cache/code_view.h"
#include "engine/cache/path.h"

struct departure {
    struct registers registers;
    struct path path;
    /* That it has just made in the cache, or NO_SYSTEM_CALL. A thread with a clock has not logged
     * that call, and has the registers from before it. */
    struct system_call call;
    u32 uncounted; /* an indirect edge that it has just taken, whose target is still to count */
    u64 ticks_left;
    /* The next instruction has to run in place: entering the cache again would not get past it. */
    bool must_step;
    bool is_mid_instruction; /* the next instruction had begun, and has been undone */
    bool has_pushed;         /* the next is a call that will fault, and its push has been made */
};

struct stopped_visitor {
    const struct translation *translation;
    struct code_view *view;
    struct tracee *tracee;
    struct context *context;
    u64 context_address;
    size_t log_size; /* in bytes */
    u64 gs_base;
};

/* Gives the thread its original registers, and its signal the original address; a fault or a trap
 * of the cache's own is dropped. A system call that it is on its way out of stays in the registers.
 * Of the path it fills in only what follows the log, which ends before the entry `log_end`. */
MUST_CHECK struct error *departure_make(const struct stopped_visitor *visitor,
                                        struct departure *departure, size_t *log_end);

/* A branch to such an address faults before it is taken. */
static inline bool address_is_non_canonical(u64 address)
{
    return (u64)((i64)(address << 16) >> 16) != address;
}

/* The other way: readies the context and the registers for the routine `resume`. Returns the
 * base of gs that the thread had. */
u64 departure_undo(struct context *context, u64 context_address, u64 resume,
                   struct registers *registers);
/* The system call that a thread which is asking has made, or is about to make. */
struct system_call context_call(const struct context *context, bool is_made);
