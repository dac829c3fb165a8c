/* What code in the cache finds in the memory that perfloom shares with its process. The program can
 * write to all but the notices, so trust nothing. */
#pragma once

#include <pthread.h>

#include "base/common.h"

enum {
    LOG_ROOM = 1 << 15,
    /* A thread looks at its room only where it could leave a page or go round a loop. */
    LOG_SLACK = 4096 + 64,
    LOG_HALF = LOG_ROOM + LOG_SLACK,
    COUNTERS_MAX = 1 << 20,
    CONTEXTS_MAX = 1 << 14,
    LOOKUP_SLOTS = 1 << 16,
    REMEMBERED_CHECKS = 1 << 17,
    RETURN_SLOTS = 1 << 8,
};

/* Offsets in `log`. A counting thread's r11 stays at its start, where it notes its last indirect
 * edge. All that the cache touches is aligned, since a program can have the processor check that.
 */
enum {
    SCRATCH_RCX = 8,
    SCRATCH_KEY = 16,    /* what landings compare */
    SCRATCH_TARGET = 24, /* where targets are counted; elsewhere the key is the target */
    COUNTERS_AT = 32,    /* or else the edges */
};

enum question {
    QUESTION_PLAIN,
    QUESTION_INDIRECT,
    QUESTION_STALE,
    QUESTION_CALL, /* a system call that call_log.h could not see through */
};
enum answer { ANSWER_NONE, ANSWER_RESUME, ANSWER_STOP };

/* One thread's, which it reaches through gs. */
struct context {
    /* In the cache r10 is scratch, r11 is the log's next entry, and the program's own are here. */
    u64 r10, r11, spare;
    u64 position; /* r11, whenever that holds something else */
    u64 limit, negated_limit;

    u64 call; /* the system call that it makes or has to report, or else NO_SYSTEM_CALL */
    u64 calls;
    u32 handling; /* an enum call_handling */
    u32 permit;   /* is added to that, to let one watched call through */
    u32 is_quiet; /* or else it reports the next call, whichever that is */

    /* The mailbox, on cache lines that perfloom can use without slowing the thread. */
    _Alignas(128) u32 is_asking;
    u32 question, answer, is_sleeping;
    u64 target; /* the original address that it is going to */
    u64 next;   /* where the answer sends it */
    u64 rax, rcx, rdx, rsi, rdi, r8, r9;
    u64 flag;                      /* its byte of `asking` */
    u64 self, gs_base, exit, tail; /* for finding its own way out */

    /* For a thread with a clock: see clock_code.h and call_log.h. */
    _Alignas(128) u64 ticks_left; /* unless r11 holds that */
    u64 pauses_left;
    u64 clock_end; /* its clock when no tick is left */
    u64 rsp, after_call, result;
    u64 calls_used, calls_size; /* bytes */
    u32 has_called, replays;

    /* By the low byte of a return address: the code after the latest call that pushed such a one.
     */
    _Alignas(128) u64 returns[RETURN_SLOTS];
    /* The edges that it took, in two halves, so that it can go on in one while the other is read.
     * Or else its counters. */
    _Alignas(128) u32 log[];
};

struct notices {
    /* Robust, and locked by perfloom, so the kernel clears the owner in its first word at its
     * death.
     */
    pthread_mutex_t lifeline;
    u32 patience;  /* how long a thread polls for an answer */
    u32 may_sleep; /* or else it polls for ever, and makes no system call of its own */
    u32 may_write_gs;
    struct timespec nap;
};

enum { LOGGED_CALL_NUMBERS = 512, LOGGED_DESCRIPTORS = 1024 };

/* How the routine of call_log.h makes one system call. Arguments are as call_log_argument() gives
 * them. */
struct logged_call_rule {
    u64 commands;    /* a bit for each value of the second argument, modulo 64; none: it leaves */
    u8 buffer;       /* the argument that points to what it writes, or 0 */
    u8 capacity;     /* the argument that bounds the result, if that is the size written; or 0 */
    u8 unused;       /* an argument that must be zero, or 0 */
    u8 unused_bits;  /* unless this is 0, only these of its second byte */
    u16 size;        /* or else this is */
    u8 needs;        /* bits that the first argument must have in the table of descriptors */
    u8 is_forgotten; /* the first argument loses its bits */
};

/* What lies before the code. */
struct cache_front {
    u32 knock; /* a futex: some thread has given up polling */
    _Alignas(128) u32 is_any_asking;
    _Alignas(128) u8 asking[CONTEXTS_MAX];
    struct {
        u64 target, rdx;
    } exits[CONTEXTS_MAX];
    /* See cache_forget_checks(). By fragment: whether it need not check its original again. */
    u8 remembers_checks, is_checked[REMEMBERED_CHECKS];
    /* by the low bits of an indirect branch's target: its landings */
    _Alignas(4096) u32 lookup[LOOKUP_SLOTS];

    /* From here on the process can only read and run. */
    _Alignas(4096) struct notices notices;
    union {
        u8 handlings[1 << 16]; /* by the low bits of a system call's number */
        struct logged_call_rule rules[LOGGED_CALL_NUMBERS];
    };
    _Alignas(4096) u8 code[];
};

#define SLOT(field) ((u32)offsetof(struct context, field))
/* As a place, which is an offset from the code. */
#define FRONT(field) ((i32)offsetof(struct cache_front, field) - (i32)sizeof(struct cache_front))
