/* Which system calls a program has forbidden itself, by seccomp or by syscall user dispatch. What
 * one thread forbids is taken to hold for all. All zeros forbids none. */
#pragma once

#include <linux/filter.h>

#include "kernel/tracee.h"

struct confinement {
    bool is_strict;
    bool dispatches;
    bool is_unknown;                      /* it has filters that perfloom may not read */
    bool minds_places;                    /* a filter looks at where a call is made */
    VEC(struct sock_filter) instructions; /* of its filters, end to end */
    u32_vec ends;
};

/* Adds what a stopped thread has now, but for the filters that perfloom has too. */
MUST_CHECK struct error *confinement_read(struct confinement *confinement,
                                          const struct tracee *tracee);
bool confinement_thread_dispatches(const struct tracee *tracee);
/* Whether the call would add to it. */
bool confinement_is_changed_by(const struct system_call *call);
/* Takes in any call that a stopped thread has just returned from. */
MUST_CHECK struct error *confinement_note_call(struct confinement *confinement,
                                               const struct tracee *tracee,
                                               const struct system_call *call);
/* Gives an empty one what a fork or an exec keeps of another. */
MUST_CHECK struct error *confinement_inherit(struct confinement *confinement,
                                             const struct confinement *from);
void confinement_free(struct confinement *confinement);

/* Whether the call is sure to go through, from wherever it is made. */
bool confinement_allows(const struct confinement *confinement, const struct system_call *call);
/* Whether the call's result asks for a restart, but is sure to be a filter's answer. */
bool confinement_feigns_restart(const struct confinement *confinement,
                                const struct system_call *call);

static inline bool confinement_has_seccomp(const struct confinement *confinement)
{
    return confinement->is_strict || confinement->is_unknown || confinement->ends.count;
}

/* Whether a call from the program's own instruction may fare differently from a copy's. */
static inline bool confinement_minds_places(const struct confinement *confinement)
{
    return confinement->dispatches || confinement->minds_places || confinement->is_unknown;
}
