#include "java_method.h"

#include <stdlib.h>
#include <string.h>

/* One letter of a signature can become "boolean, ". */
enum { MOST_GROWTH = sizeof "boolean, " - 1 };

static const char *primitive_name(char letter)
{
    static const char letters[] = "ZBCSIJFDV";
    static const char *const names[] = {"boolean", "byte",  "char",   "short", "int",
                                        "long",    "float", "double", "void"};
    const char *found = letter ? strchr(letters, letter) : NULL;
    return found ? names[found - letters] : "?";
}

/* Writes the type that `*signature` starts with, and steps over it. */
static char *put_type(char *end, const char **signature)
{
    size_t dimensions = strspn(*signature, "[");
    const char *next = *signature + dimensions;
    if (*next != 'L')
        end = stpcpy(end, primitive_name(*next));
    else /* a hidden class has a dot where its name has a slash */
        for (next++; *next && *next != ';'; next++)
            *end++ = *next == '/' ? '.' : *next == '.' ? '/' : *next;
    *signature = next + (*next != '\0');
    while (dimensions--)
        end = stpcpy(end, "[]");
    return end;
}

static char *compose_name(const char *holder, const char *name, const char *signature)
{
    char *whole = malloc(strlen(holder) + strlen(name) + MOST_GROWTH * (strlen(signature) + 1));
    if (!whole)
        return NULL;
    const char *result = signature + 1;
    while (*result && *result != ')') /* a class's name may hold a bracket too */
        put_type(whole, &result);
    const char *parameters_end = result;
    result += *result != '\0';
    char *end = stpcpy(put_type(whole, &result), " ");
    end = stpcpy(stpcpy(stpcpy(put_type(end, &holder), "."), name), "(");
    for (const char *next = signature + 1; next < parameters_end;)
        end = put_type(next == signature + 1 ? end : stpcpy(end, ", "), &next);
    stpcpy(end, ")");
    return whole;
}

static char *compose_path(const char *holder, const char *file)
{
    const char *package_end = strrchr(holder, '/');
    size_t package_size = package_end ? (size_t)(package_end - holder) : 0;
    char *path = malloc(package_size + strlen(file) + 1);
    if (path)
        stpcpy(mempcpy(path, holder + 1, package_size), file);
    return path;
}

static void release(jvmtiEnv *jvmti, void *memory)
{
    if (memory)
        (*jvmti)->Deallocate(jvmti, memory);
}

bool java_method_read(jvmtiEnv *jvmti, jmethodID id, struct java_method *method)
{
    *method = (struct java_method){.id = id};
    jclass class; /* a local reference, which the JVM frees when the event has been handled */
    char *holder = NULL, *name = NULL, *signature = NULL, *file = NULL;
    if ((*jvmti)->GetMethodDeclaringClass(jvmti, id, &class) == JVMTI_ERROR_NONE &&
        (*jvmti)->GetClassSignature(jvmti, class, &holder, NULL) == JVMTI_ERROR_NONE &&
        (*jvmti)->GetMethodName(jvmti, id, &name, &signature, NULL) == JVMTI_ERROR_NONE) {
        method->name = compose_name(holder, name, signature);
        if ((*jvmti)->GetSourceFileName(jvmti, class, &file) == JVMTI_ERROR_NONE)
            method->file = compose_path(holder, file);
        if ((*jvmti)->GetLineNumberTable(jvmti, id, &method->line_count, &method->lines) !=
            JVMTI_ERROR_NONE)
            method->line_count = 0;
    }
    release(jvmti, holder);
    release(jvmti, name);
    release(jvmti, signature);
    release(jvmti, file);
    return method->name != NULL;
}

void java_method_free(jvmtiEnv *jvmti, struct java_method *method)
{
    free(method->name);
    free(method->file);
    release(jvmti, method->lines);
}

uint32_t java_method_line(const struct java_method *method, jint bytecode_index)
{
    /* The table need not be in order. The code that enters a method has a negative index. */
    jlocation wanted = bytecode_index < 0 ? 0 : bytecode_index;
    const jvmtiLineNumberEntry *best = NULL;
    for (jint i = 0; i < method->line_count; i++) {
        const jvmtiLineNumberEntry *entry = &method->lines[i];
        if (entry->start_location <= wanted &&
            (!best || entry->start_location >= best->start_location))
            best = entry;
    }
    return best ? (uint32_t)best->line_number : 0;
}
