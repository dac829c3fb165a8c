/* Turns what HotSpot says about a compiled method into a description for libperfloom-jit. */
#pragma once

#include <perfloom/jit.h>

#include "java_method.h"

/* Set the first three fields and zero the rest. */
struct compiled_method {
    struct perfloom_jit_function function; /* needs only its size and code */
    jvmtiEnv *jvmti;
    struct java_name_cache *names;

    struct java_method *methods; /* the compiled one, then those inlined into it */
    size_t method_count, method_capacity;
    struct perfloom_jit_line *lines;
    struct perfloom_jit_inline *inlines;
    struct inline_links *links; /* for the method itself, then for each of `inlines` */
    size_t inline_capacity;
};

/* `records` is the event's compile_info. False if not even the name can be had. Free it either
 * way. */
bool compiled_method_describe(struct compiled_method *compiled, jmethodID id, const void *records);
void compiled_method_free(struct compiled_method *compiled);
