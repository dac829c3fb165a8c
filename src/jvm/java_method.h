/* What the JVM knows of a method: its name, its source file and the lines of its bytecodes. */
#pragma once

#include <jvmti.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct java_name {
    jmethodID id;
    const char *file; /* below the source root, such as "app/Main.java"; NULL when unknown */
    char text[]; /* as in the JVM's own perf map: "int app.Main.sum(int[], java.lang.String)" */
};

/* A method is inlined many times, and its id is never reused. Whoever uses a name takes it out, so
 * threads need no lock. All zeros is empty. */
enum { NAME_CACHE_BITS = 13 };
struct java_name_cache {
    _Atomic(struct java_name *) slots[1 << NAME_CACHE_BITS];
};

/* Its lines are not cached, since redefining the class changes them. */
struct java_method {
    jmethodID id;
    struct java_name *name;
    jvmtiLineNumberEntry *lines;
    jint line_count;
};

/* False if the method's class has been unloaded, or memory runs out. Free it either way. */
bool java_method_read(jvmtiEnv *jvmti, struct java_name_cache *cache, jmethodID id,
                      struct java_method *method);
void java_method_free(jvmtiEnv *jvmti, struct java_name_cache *cache, struct java_method *method);
/* 0 when unknown. */
uint32_t java_method_line(const struct java_method *method, jint bytecode_index);
void java_name_cache_empty(struct java_name_cache *cache);
