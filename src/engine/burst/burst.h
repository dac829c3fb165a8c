/* Branch samples with no hardware: a thread runs its next taken branches in the code cache and goes
 * back to native code. A thread is under ptrace only for the length of a burst, so nothing needs to
 * be told of new threads, forks, execs or mappings. See docs/code-cache.md.
 *
 * A burst goes on across system calls, which may block, so bursts are started and then finish
 * later, in any order. All calls must come from one thread of perfloom, and SIGCHLD must be blocked
 * in all of them. */
#pragma once

#include "engine/cache/branch_kind.h"
#include "kernel/tracee.h"

enum { BURST_MAX_BRANCHES = 1 << 20 };

struct taken_branch {
    u64 from, to;
    u32 instructions; /* run since the previous one, this one included */
    u8 kind;          /* an enum branch_kind */
    u8 length;        /* so a call's return address is `from + length` */
};

enum burst_end {
    BURST_COMPLETE,
    BURST_SIGNAL,      /* a signal, a fault or job control */
    BURST_THREAD_END,  /* the thread exited, or came to an exec or a sigreturn */
    BURST_RSEQ,        /* a restartable sequence */
    BURST_INSTRUCTION, /* one that runs only natively: int3, a far branch, a use of gs */
    BURST_CUT,         /* by burster_close(), or by a full or crowded cache */
    /* These never began. */
    BURST_MISSED,       /* the thread was gone, stopped, in a system call or in a burst already */
    BURST_REFUSED,      /* ptrace was refused */
    BURST_NOT_X86_64,   /* a 32-bit program, or one for another architecture */
    BURST_SHADOW_STACK, /* the thread has one */
    BURST_NO_CACHE,     /* the cache could not be mapped into the process */
    BURST_END_COUNT,
};

/* A few words that fit after a count in a summary, such as "ended at a signal". */
const char *burst_end_text(enum burst_end end);

struct burst {
    pid_t pid, tid;
    void *cookie;
    enum burst_end end;
    /* Oldest first. A complete burst has at least as many as were asked for, and maybe a few more.
     * An incomplete one has all that ran. */
    const struct taken_branch *branches;
    size_t count;
    const struct error *error; /* for BURST_REFUSED and after: the cause and the remedy */
    u64 cache_ns;              /* the time spent running in the cache, with no translating */
    u64 check_steps;           /* the words of its original code that the cache compared */
    u64 end_time;              /* clock_now() just before the thread was let go */
};

struct burst_callbacks {
    void *context;
    /* The thread is stopped before the burst's first instruction: the time to read its stack.
     * Not called for a thread that could not be stopped. May be NULL. */
    struct error *(*started)(void *context, void *cookie, const struct tracee *tracee,
                             const struct registers *registers);
    /* Called exactly once for each burster_start() that succeeded, possibly from inside it. The
     * thread runs natively again. `burst` lasts for the call. */
    struct error *(*finished)(void *context, const struct burst *burst);
    /* For tests: the thread is stopped, and about to go native. May be NULL. */
    void (*leaving)(void *context, const struct tracee *tracee, const struct registers *registers);
};

struct burster;

MUST_CHECK struct error *burster_create(const struct burst_callbacks *callbacks,
                                        struct burster **burster);
/* Cuts the bursts in progress, and unmaps the cache from the processes that still live. */
void burster_close(struct burster *burster);
DEFINE_OWNED(burster, burster_close);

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
