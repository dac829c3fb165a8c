/* The files of the running process. Everything from here down needs Linux. */
#pragma once

#include "change.h"

struct writer;

/* NULL when unset, and where the environment cannot be trusted. */
const char *plj_environment(const char *name);

/* `options->output` is a map, a dump or both. */
int plj_writer_open(const struct perfloom_jit_options *options, struct writer **writer,
                    struct perfloom_error *error);
void plj_writer_close(struct writer *writer);
/* Any number of threads may call this at once. */
int plj_writer_add(struct writer *writer, const struct change *change,
                   struct perfloom_error *error);
