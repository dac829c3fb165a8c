/* Passes the JVM's code on to libperfloom-jit, and remembers the size of each part, which the JVM
 * does not repeat when it unloads one. Any number of threads may use a log at once. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include <perfloom/jit.h>

struct code_log {
    pthread_mutex_t lock;
    struct perfloom_jit *jit; /* NULL once it is closed */
    void *loaded;             /* a search tree of ranges that do not overlap */
    struct perfloom_error first_error;
};

/* These three return the errno value of the log's first error, once, and otherwise 0. */
int code_log_open(struct code_log *log, const struct perfloom_jit_options *options);
/* With `fills_gaps_only`, code that would replace other code is left out. */
int code_log_load(struct code_log *log, const struct perfloom_jit_function *function,
                  bool fills_gaps_only);
int code_log_unload(struct code_log *log, const void *code);

bool code_log_is_open(struct code_log *log);
/* Calls may still come, and do nothing. */
void code_log_close(struct code_log *log);
