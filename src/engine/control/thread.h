/* A thread under the controller, as one state machine. Every arrow out of a running state is a
 * ptrace stop, which thread_stop.c reads. thread_go() of thread_run.c then chooses the next state.
 *
 *                        .--> NATIVE ---------------------.
 *    HELD <--.           |--> IN_CACHE -------------------|
 *            |           |--> STEPPING -------------------|
 *            +--> go ----+--> IN_CALL ---> IN_EXEC -------+--> ENDED
 *            |    ^      |--> SETTLING -------------------|
 *  PARKED <--'    |      '--> TAKING_SIGNAL --------------|
 *                 '---------------------------------------'
 */
#pragma once

#include "base/crew.h"
#include "engine/cache/pacing.h"
#include "engine/control/address_space.h"
#include "engine/control/cache_pool.h"
#include "engine/control/step_trap.h"
#include "engine/control/tracing_types.h"
#include "kernel/call_set.h"
#include "kernel/tracer.h"
#include "kernel/watched_call.h"

enum thread_state {
    THREAD_HELD,   /* stopped until the caller resumes it */
    THREAD_PARKED, /* stopped until another thread is out of its way */
    THREAD_NATIVE,
    THREAD_IN_CACHE,
    THREAD_STEPPING,
    THREAD_IN_CALL,
    THREAD_IN_EXEC,       /* in a call that has replaced its program */
    THREAD_SETTLING,      /* will stop again before it runs anything */
    THREAD_TAKING_SIGNAL, /* the same, at a handler's first instruction or at its death */
    THREAD_ENDED,
    THREAD_STATES,
};

/* What go must do with it before it can run on in the usual way. */
enum thread_detour {
    DETOUR_NONE,
    DETOUR_STEP,   /* entering the cache would not get it past its next instruction */
    DETOUR_SETTLE, /* pass a stop, as when job control may have halted it */
};

enum thread_goal { GOAL_RUN, GOAL_STEP };

/* The instruction that it runs in place, in THREAD_STEPPING and in a call. */
struct in_place {
    struct placed_instruction instruction; /* of length 0 if it is unknown */
    u64 call_number;
    enum step_reason reason;
    struct step_trap trap;
    u64 lifted;      /* the breakpoint that is to be planted again, or 0 */
    u32 free_guests; /* of its address space, that last until its call returns */
};

/* What the caller has heard of the system call that it is in, and so is still to hear. */
struct call_reports {
    u64 number;
    bool has_told_entry, has_told_vfork;
    bool owes_return; /* the call is over, and another event was reported there */
};

/* See call_clock.h. */
struct call_clock {
    u64 calls, since;      /* how many it had made in the cache when perfloom last looked */
    u64 looked_at, before; /* the latest look, and the last one that saw fewer calls */
    bool is_listed;
    u64 asked_at, waited_from; /* of its latest question, for the policy's passes_time() */
};

struct thread {
    struct traced_thread public; /* first */
    struct tracing *tracing;
    struct address_space *space;
    struct thread *vfork_parent, *vfork_child;

    enum thread_state state;
    enum thread_detour detour;
    enum thread_goal goal;
    enum trace_backend wanted;  /* the back end that it was given, which an exec brings back */
    enum trace_backend means;   /* its back end, or the slower one that it has to make do with */
    struct registers registers; /* the program's own, while it is stopped */
    struct visit visit;
    struct watched_call call;
    struct in_place in_place;
    struct call_clock call_clock;
    struct call_reports call_reports;
    u64 call_started_at; /* of the one that it has been stopped in, or 0 if unknown */

    int sent_signal; /* by perfloom for the caller, so not to be reported */
    int fatal_signal;
    struct tracing_event kept; /* met while it was being held */

    struct policy_thread subject;
    bool is_announced;         /* to the sink */
    struct tracee last_tracee; /* for `public.tracee` to point to after its end */
};

struct tracing {
    struct tracing_options options;
    struct tracer tracer;
    struct pacing pacing;
    int wakeup, doorbell;
    u64 reported_signals;
    struct call_set reported_calls;
    bool reports_forks;
    pid_t awaited; /* the thread or process that the event loop is being run for */
    u64 reviewed_at, watched_at;
    u64 deadline; /* the earliest of any thread's call, or 0 */
    VEC(struct address_space *) spaces;
    struct cache_pool pool;
    VEC(struct thread *) threads;
    VEC(struct thread *) ended; /* freed once their end has been reported */
    size_t count_in[THREAD_STATES];
    VEC(struct tracing_event) events;
    bool is_holding;
    struct shortfalls shortfalls;
    u32_vec clocked; /* the threads that call_clock.h looks at */

    /* For questions.h */
    u64_vec asking;
    u32_vec path_storage;
    VEC(struct long_log) long_logs;
    struct crew crew;
    pthread_mutex_t sink_lock;
};

static inline struct tracee *thread_tracee(const struct thread *thread)
{
    return thread->public.tracee;
}

static inline bool thread_is_traced(const struct thread *thread)
{
    return thread->public.backend != TRACE_OFF;
}

static inline u64 thread_pc(const struct thread *thread)
{
    return registers_pc(&thread->registers);
}

/* For one that is stopped. */
static inline bool thread_is_entering_call(const struct thread *thread)
{
    return thread_tracee(thread)->stop.kind == STOP_SYSCALL && thread->call.stage == STAGE_INSIDE;
}

/* Calls a function of the policy, if there is one and the thread has a back end. */
#define thread_consult(thread, function, ...)                                                      \
    (thread_is_traced(thread) && (thread)->tracing->options.policy->function                       \
         ? (thread)->tracing->options.policy->function(&(thread)->subject, ##__VA_ARGS__)          \
         : NULL)

/* The same for passes_time(). */
void thread_pass_time(struct thread *thread, u64 now, u64 waited_from);

void thread_become(struct thread *thread, enum thread_state state);
void thread_take_detour(struct thread *thread, enum thread_detour detour);

struct call_host thread_call_host(struct thread *thread);
/* Whether a call that it has made in the cache, with no stop, may have been cut short all the same.
 */
bool thread_doubts_call(const struct thread *thread, const struct system_call *call);

/* For the rest the thread is stopped, and `registers` are its own. */

MUST_CHECK struct error *thread_hold(struct thread *thread);
/* Holds it and queues the event. */
MUST_CHECK struct error *thread_report(struct thread *thread, struct tracing_event event);
/* Whether its call has returned, and the caller is still to hear so. If so, it must report that. */
bool thread_owes_return(const struct thread *thread);
MUST_CHECK struct error *thread_report_return(struct thread *thread);
/* Gives up the restartable sequence that it is in, if any, as the kernel would. */
MUST_CHECK struct error *thread_abort_sequence(struct thread *thread);
/* Of the call that it is in; 0 if that makes no thread or process. */
u64 thread_clone_flags(const struct thread *thread);
/* It is at the entry of a system call, or inside one, that it may have made natively. */
void thread_note_call(struct thread *thread, bool is_inside);

/* Warns, and marks its counts as partial. */
void thread_note_loss(struct thread *thread, const char *what);
/* Has the policy pass on all that it has run. */
MUST_CHECK struct error *thread_flush(struct thread *thread);
/* Gives up its context in the cache, with what it has counted there. */
MUST_CHECK struct error *thread_close_visit(struct thread *thread);

/* Lets it run natively, for its address space's refusal, of which the user hears once. */
MUST_CHECK struct error *thread_give_up(struct thread *thread);
MUST_CHECK struct error *thread_set_backend(struct thread *thread, enum trace_backend backend,
                                            const struct thread *parent);
/* Has it stepped from now on, with a warning, if it has a shadow stack. */
void thread_check_stack(struct thread *thread);
/* Tells the policy and the sink what they need of a signal that it is about to get. */
MUST_CHECK struct error *thread_note_signal(struct thread *thread, int signal, bool is_caught);
/* Fills in whose event it is, and passes it to the sink. */
MUST_CHECK struct error *thread_tell(const struct thread *thread, struct trace_thread_event event);
MUST_CHECK struct error *thread_tell_end(struct thread *thread, bool has_exited);
