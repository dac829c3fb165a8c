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

static char *put_name(char *start, const char *holder, const char *name, const char *signature)
{
    const char *result = signature + 1;
    while (*result && *result != ')') /* a class's name may hold a bracket too */
        put_type(start, &result);
    const char *parameters_end = result;
    result += *result != '\0';
    char *end = stpcpy(put_type(start, &result), " ");
    end = stpcpy(stpcpy(stpcpy(put_type(end, &holder), "."), name), "(");
    for (const char *next = signature + 1; next < parameters_end;)
        end = put_type(next == signature + 1 ? end : stpcpy(end, ", "), &next);
    return stpcpy(end, ")");
}

static struct java_name *compose(jmethodID id, const char *holder, const char *name,
                                 const char *signature, const char *file)
{
    size_t most = 2 * strlen(holder) + strlen(name) + MOST_GROWTH * (strlen(signature) + 1) +
                  (file ? strlen(file) : 0);
    char *scratch = malloc(most);
    if (!scratch)
        return NULL;
    char *path = put_name(scratch, holder, name, signature) + 1;
    const char *package_end = strrchr(holder, '/');
    char *end = mempcpy(path, holder + 1, package_end ? (size_t)(package_end - holder) : 0);
    size_t size = (size_t)(stpcpy(end, file ? file : "") + 1 - scratch);
    struct java_name *composed = malloc(sizeof *composed + size);
    if (composed) {
        *composed = (struct java_name){id, file ? composed->text + (path - scratch) : NULL};
        memcpy(composed->text, scratch, size);
    }
    free(scratch);
    return composed;
}

static void release(jvmtiEnv *jvmti, void *memory)
{
    if (memory)
        (*jvmti)->Deallocate(jvmti, memory);
}

static struct java_name *read_name(jvmtiEnv *jvmti, jmethodID id)
{
    jclass class; /* a local reference, which the JVM frees when the event has been handled */
    char *holder = NULL, *name = NULL, *signature = NULL, *file = NULL;
    struct java_name *composed = NULL;
    if ((*jvmti)->GetMethodDeclaringClass(jvmti, id, &class) == JVMTI_ERROR_NONE &&
        (*jvmti)->GetClassSignature(jvmti, class, &holder, NULL) == JVMTI_ERROR_NONE &&
        (*jvmti)->GetMethodName(jvmti, id, &name, &signature, NULL) == JVMTI_ERROR_NONE) {
        (*jvmti)->GetSourceFileName(jvmti, class, &file);
        composed = compose(id, holder, name, signature, file);
    }
    release(jvmti, holder);
    release(jvmti, name);
    release(jvmti, signature);
    release(jvmti, file);
    return composed;
}

static struct java_name *swap_cached(struct java_name_cache *cache, jmethodID id,
                                     struct java_name *name)
{
    uint64_t hash = (uintptr_t)id * UINT64_C(0x9e3779b97f4a7c15);
    return atomic_exchange(&cache->slots[hash >> (64 - NAME_CACHE_BITS)], name);
}

bool java_method_read(jvmtiEnv *jvmti, struct java_name_cache *cache, jmethodID id,
                      struct java_method *method)
{
    *method = (struct java_method){.id = id, .name = swap_cached(cache, id, NULL)};
    if (!method->name || method->name->id != id) {
        free(method->name);
        method->name = read_name(jvmti, id);
    }
    if ((*jvmti)->GetLineNumberTable(jvmti, id, &method->line_count, &method->lines) !=
        JVMTI_ERROR_NONE)
        method->line_count = 0;
    return method->name != NULL;
}

void java_method_free(jvmtiEnv *jvmti, struct java_name_cache *cache, struct java_method *method)
{
    free(swap_cached(cache, method->id, method->name));
    release(jvmti, method->lines);
}

void java_name_cache_empty(struct java_name_cache *cache)
{
    for (size_t i = 0; i < sizeof cache->slots / sizeof cache->slots[0]; i++)
        free(atomic_exchange(&cache->slots[i], NULL));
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
