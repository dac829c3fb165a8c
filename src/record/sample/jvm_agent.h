/* Finds libperfloom-jvm, and lends it to a running JVM for the time of a recording. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

#define JVM_AGENT_FILE "libperfloom-jvm.so"

/* Fills `path` and returns it; NULL if the agent was not built. */
const char *jvm_agent_path(char path[PATH_MAX]);

struct jvm_loan;

/* When this returns, the JVM has mapped a jitdump that holds all its code so far. Gives NULL for a
 * process that is no JVM, or whose own agent writes one already. */
MUST_CHECK struct error *jvm_loan_open(pid_t pid, struct jvm_loan **loan);
/* Stops the agent, and removes its files. */
void jvm_loan_close(struct jvm_loan *loan);
DEFINE_OWNED(jvm_loan, jvm_loan_close);
