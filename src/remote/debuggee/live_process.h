/* The live processes under a debugger. All their threads stop together, and are stopped between
 * calls. */
#pragma once

#include "remote/debuggee/debugger_calls.h"

struct live_options {
    struct launch launch; /* of the first process */
    bool yields_stdio;    /* the protocol has standard input and output, so commands may not */
    enum recorder_backend backend;
};

struct live {
    VEC(struct debugged_process) processes; /* that the debugger has heard of */
    bool yields_stdio, randomizes_addresses;
    const struct inherited_signals *signals; /* for each command */
    struct tracing *tracing;
    struct branch_recorder recorder;
    struct debugger_calls calls;
};

/* It has no process yet. */
MUST_CHECK struct error *live_open(const struct live_options *options, struct warnings *warnings,
                                   struct live **live);
/* Detaches from the processes that were attached, and kills those that were started. */
void live_close(struct live *live);

/* Adds the last of `processes`. */
MUST_CHECK struct error *live_start(struct live *live, const struct launch *launch);
/* `id` is a process or one of its threads. NULL if there is none. */
struct debugged_process *live_find(const struct live *live, pid_t id);
/* Any thread of the process, since the main one may have ended; NULL if all have. */
struct traced_thread *live_any_thread(const struct live *live, pid_t pid);
MUST_CHECK struct error *live_release(struct live *live, pid_t pid, bool kills);
/* For one that has ended. */
MUST_CHECK struct error *live_forget(struct live *live, pid_t pid);
