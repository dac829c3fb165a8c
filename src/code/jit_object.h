/* Describes each function of an ELF object that a JIT has linked, through libperfloom-jit. */
#pragma once

#include <perfloom/object.h>

#include "base/warnings.h"

/* The memory of the process that runs the code. */
struct process_memory {
    bool (*read)(const void *context, u64 address, void *buffer, size_t size);
    const void *context;
};

struct code_range {
    u64 address, size;
};

/* What has been loaded. All zeros is nothing. */
struct jit_object {
    VEC(struct code_range) ranges;
};

/* With NULL `memory`, code lies in this process unless `source` holds it. Damage that costs only
 * lines or unwind information is a warning. Free `object` on failure too. */
MUST_CHECK struct error *jit_object_load(struct perfloom_jit *jit,
                                         const struct perfloom_object_image *source,
                                         const struct process_memory *memory,
                                         struct warnings *warnings, struct jit_object *object);
/* Frees the object whether or not it succeeds. `jit` may be NULL. */
MUST_CHECK struct error *jit_object_unload(struct perfloom_jit *jit, struct jit_object *object);

/* NULL if `code`, which a call of libperfloom-jit returned, is 0. */
MUST_CHECK struct error *error_from_library(int code, const struct perfloom_error *failure);
