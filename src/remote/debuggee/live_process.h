/* A live process under a debugger. All its threads stop together, and are stopped between calls. */
#pragma once

#include "remote/debuggee/recorder.h"
#include "remote/debuggee/stop.h"

struct live_options {
    char *const *command; /* NULL: attach to `pid` */
    pid_t pid;
    bool randomizes_addresses;
    bool yields_stdio; /* the protocol has standard input and output, so the command may not */
    enum recorder_backend backend;
};

struct live {
    pid_t pid;
    bool was_attached;
    bool is_over; /* ended or detached */
    struct tracing *tracing;
    struct recorder recorder;
};

MUST_CHECK struct error *live_open(const struct live_options *options, struct warnings *warnings,
                                   struct live **live);
/* Detaches from a process that was attached, and kills one that was started. */
void live_close(struct live *live);

MUST_CHECK struct error *live_detach(struct live *live);
MUST_CHECK struct error *live_kill(struct live *live);

/* Runs until the next stop, which replaces the last one in `stop`. `points` are those set. */
MUST_CHECK struct error *live_run(struct live *live, const action_vec *actions,
                                  const point_vec *points, const struct interrupter *interrupter,
                                  struct stop *stop);
