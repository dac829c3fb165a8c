/* Which runtimes a command will start, as far as can be seen without running it: through wrappers
 * such as env, through links, launchers, `#!` lines and the text of shell scripts. */
#pragma once

#include "base/interner.h"
#include "base/output.h"
#include "code/runtime.h"

struct found_runtime {
    const struct runtime *runtime;
    const char *program; /* its path; NULL behind a launcher */
    bool is_command;     /* it is the command's first word */
};

/* All zeros is empty. */
struct command_search {
    VEC(struct found_runtime) found;
    struct output text; /* the command's words and its scripts, in which the user may have chosen */
    struct interner visited;
    struct arena arena;
};

/* `command` ends with NULL. */
MUST_CHECK struct error *command_search_run(struct command_search *search, char *const *command);
/* The runtime's program that a launcher would start, or NULL. */
const char *command_search_usual_program(struct command_search *search,
                                         const struct runtime *runtime);
void command_search_free(struct command_search *search);
