/* What the files behind engine/control/tracing.h share. tracing.c is the interface and the loop,
 * tracing_run.c sends a stopped thread on its way, tracing_stop.c deals with its next stop, and
 * tracing_life.c with threads and processes that come and go. */
#pragma once

#include "engine/cache/pacing.h"
#include "engine/control/trace_log.h"
#include "engine/control/watchpoints.h"
#include "kernel/tracer.h"
#include "kernel/watched_call.h"

/* One address space. */
struct space {
    size_t users, traced; /* threads, and those with a back end */
    struct code_view view;
    struct cache *cache;
    bool has_no_cache; /* it could not be made, so threads are stepped */
    bool wants_flush;
    bool has_unplanted;
    size_t free_guests; /* vfork children that run untraced, and so must meet no breakpoint */
    struct watchpoints watchpoints;
    /* Restartable sequences are stepped through, by one thread at a time. */
    struct thread *in_sequence;
};

enum phase {
    PHASE_HELD,
    PHASE_PARKED, /* stopped until another thread is out of its way */
    PHASE_FREE,
    PHASE_IN_CACHE,
    PHASE_STEPPING,
    PHASE_IN_CALL,
    PHASE_SETTLING, /* will stop again before it runs anything; it may be taking a signal */
    PHASE_ENDING,
};

struct thread {
    struct traced_thread public; /* first */
    struct tracing *tracing;
    struct space *space;
    enum phase phase;
    struct registers registers; /* the program's own, while it is stopped */

    bool wants_hold, wants_step;
    bool must_step;     /* its next instruction */
    bool avoids_cache;  /* it has a shadow stack */
    bool is_in_call;    /* whatever its phase */
    bool must_settle;   /* pass a stop before it goes on, as when job control may have halted it */
    bool has_made_exec; /* to be reported when the call returns */
    bool has_free_guest;
    bool is_announced;
    struct thread *vfork_parent, *vfork_child;

    int sent_signal; /* by perfloom for the caller, so not to be reported */
    int fatal_signal;
    bool is_taking_signal;
    struct tracing_event kept; /* met while it was being held */

    struct logged_instruction
        instruction; /* being stepped, or the system call; length 0: unknown */
    bool is_sigreturn;
    bool has_lifted; /* the breakpoint on that instruction */
    u64 blocked;     /* its signal mask, if SIGTRAP had to be unblocked for the step; else 0 */

    struct visit visit;
    struct watched_call call;
    struct tracee last_tracee; /* for `public.tracee` to point to after its end */
    struct trace_log log;
};

struct tracing {
    struct tracing_options options;
    struct tracer tracer;
    struct pacing pacing;
    int wakeup;
    u64 reported_signals;
    u64 reviewed_at;
    VEC(struct thread *) threads;
    VEC(struct thread *) ended; /* freed once their end has been reported */
    VEC(struct tracing_event) events;
    bool has_parked;
    u32_vec path_storage;
};

static inline struct tracee *thread_tracee(const struct thread *thread)
{
    return thread->public.tracee;
}

static inline bool thread_is_traced(const struct thread *thread)
{
    return thread->public.backend != TRACE_OFF;
}

/* tracing_run.c. The thread is stopped, and `registers` are its own. */

/* Runs it, holds it or parks it, whichever is due. */
MUST_CHECK struct error *thread_go(struct thread *thread);
/* The same after a stop from outside, which may have disturbed a system call. */
MUST_CHECK struct error *thread_go_unnoticed(struct thread *thread);
/* The same at a STOP_SIGNAL, with that signal or another. */
MUST_CHECK struct error *thread_deliver(struct thread *thread, int signal);
/* Holds it and queues the event. */
MUST_CHECK struct error *thread_report(struct thread *thread, struct tracing_event event);
/* Gives up the restartable sequence that it is in, if any, as the kernel would. */
MUST_CHECK struct error *thread_abort_sequence(struct thread *thread);
/* For one that is asking in the cache. */
MUST_CHECK struct error *thread_answer(struct thread *thread);

/* tracing_stop.c */

MUST_CHECK struct error *thread_handle_stop(struct thread *thread);
/* Logs what it ran in the cache, and gives it its own registers. */
MUST_CHECK struct error *thread_leave_cache(struct thread *thread, struct departure *departure);

/* tracing_life.c */

/* Takes on a thread that the tracer has just seized. It shares `space` unless that is NULL. */
MUST_CHECK struct error *tracing_add_thread(struct tracing *tracing, struct tracee *tracee,
                                            struct space *space, struct thread **thread);
MUST_CHECK struct error *thread_set_backend(struct thread *thread, enum trace_backend backend,
                                            const struct thread *parent);
/* Has it stepped from now on, with a warning, if it has a shadow stack. */
void thread_check_stack(struct thread *thread);
/* It is stopped at the entry of a system call, or inside one, that it may have made natively. */
void thread_note_call(struct thread *thread, bool is_inside);
MUST_CHECK struct error *tracing_handle_event(struct tracing *tracing,
                                              const struct tracer_event *event);
/* Lets all threads go, which are held, and frees them. */
MUST_CHECK struct error *tracing_release_all(struct tracing *tracing);
