/* The system calls whose outcome a stop can change, in one table. Any other is restarted by the
 * kernel, unnoticed. A stop does to a call what a signal does, and so does a signal that the kernel
 * would have thrown away if the thread were not traced. */
#pragma once

#include "kernel/tracee.h"

/* Whether the call only waits, so that EINTR from it always means that a signal woke it. */
bool cut_call_only_waits(const struct system_call *call);

struct time_limit {
    u64 ns;     /* 0 if it has none that a restart would begin afresh */
    i64 result; /* when that is over */
    bool is_for_each_piece;
};

struct time_limit cut_call_time_limit(const struct tracee *tracee, const struct system_call *call);

enum rest_kind {
    REST_NONE, /* the call could have ended so by itself, or it is complete */
    REST_GOES_ON,
    REST_LOST, /* it would have gone on, but no other call does the same */
};

struct call_rest {
    enum rest_kind kind;
    struct system_call call; /* whose result, if positive, adds to the first one's */
    u64 size;                /* the result of `call` if it does all that it is asked */
    bool is_last;            /* or else a vector has further pieces */
    bool can_take_errors;    /* that the first would have left for the program's next call */
};

/* What a call that has returned left undone, if it was cut short. Only the caller knows that it
 * was. With `has_begun` its result includes an earlier rest.
 */
struct call_rest cut_call_rest(const struct tracee *tracee, const struct system_call *call,
                               bool has_begun);
/* For a filter that forbids the rest: has that of a write be made by write itself, which at worst
 * raises SIGPIPE one call early. False for any other call. */
bool cut_call_fall_back(const struct system_call *call, struct system_call *rest);
