/* What a command needs in its environment and arguments so that its runtimes describe their code.
 * It leaves out what the user has decided, and what the installed version would refuse. */
#pragma once

#include "record/runtime/command_search.h"

struct switch_request {
    char *const *command;
    const text_vec *names; /* of runtimes; empty: those that the command is seen to start */
    bool wants_stacks;
    bool stacks_are_open;   /* the user has not said how to take them */
    const char *agent_path; /* of libperfloom-jvm, or NULL */
};

struct switched_runtime {
    const struct runtime *runtime;
    unsigned settings; /* a bit for each that is set */
    bool keeps_log, has_arguments;
};

/* All zeros switches nothing on. */
struct switches {
    VEC(struct switched_runtime) runtimes;
    text_vec environment; /* NAME=VALUE */
    text_vec command;     /* ends with NULL; empty if it is unchanged */
    bool needs_dwarf;     /* the stacks are to be copied, even if none were asked for */
    struct output line;   /* what was set and what could not be, for the user; may be empty */
    const char *folder;   /* for files of settings, or NULL */
    struct arena arena;
};

MUST_CHECK struct error *switches_choose(struct switches *switches,
                                         const struct switch_request *request);
/* Which files a live process writes only for perfloom's sake: enum runtime_file. */
unsigned switches_files_of(const struct switches *switches, const struct runtime *runtime, u32 pid);
void switches_free(struct switches *switches);
