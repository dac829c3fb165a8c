/* Changes as bytes that another process can apply; docs/jit-library.md has the layout. */
#pragma once

#include "change.h"

struct batch {
    unsigned char *bytes;
    size_t size, capacity;
};

int plj_batch_start(struct batch *batch, struct perfloom_error *error);
/* On failure the batch is as it was. */
int plj_batch_add(struct batch *batch, const struct change *change, struct perfloom_error *error);

typedef int change_handler(void *context, const struct change *change,
                           struct perfloom_error *error);
/* Checks the whole batch, and only then passes on each change. */
int plj_batch_replay(const void *bytes, size_t size, change_handler *handler, void *context,
                     struct perfloom_error *error);
