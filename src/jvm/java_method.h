/* What the JVM knows of a method: its name, its source file and the lines of its bytecodes. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>
#include <stdint.h>

struct java_method {
    jmethodID id;
    char *name; /* as in the JVM's own perf map: "int app.Main.sum(int[], java.lang.String)" */
    char *file; /* below the source root, such as "app/Main.java"; NULL when unknown */
    jvmtiLineNumberEntry *lines;
    jint line_count;
};

/* False if the method's class has been unloaded, or memory runs out. Free it either way. */
bool java_method_read(jvmtiEnv *jvmti, jmethodID id, struct java_method *method);
void java_method_free(jvmtiEnv *jvmti, struct java_method *method);
/* 0 when unknown. */
uint32_t java_method_line(const struct java_method *method, jint bytecode_index);
