#include "compiled_method.h"

#include <jvmticmlr.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

/* The tree of inlined calls. Frames are numbered as in struct perfloom_jit_line. */
struct inline_links {
    jmethodID id;
    jint call_index; /* of the call's bytecode, in the caller */
    uint32_t method;
    uint32_t first_callee, next_sibling;
};

/* `array` points to an array's pointer, which stays as it is on failure. */
static bool grow(void *array, size_t count, size_t item_size)
{
    void *items;
    memcpy(&items, array, sizeof items);
    items = reallocarray(items, count, item_size);
    if (items)
        memcpy(array, &items, sizeof items);
    return items != NULL;
}

static bool find_method(struct compiled_method *compiled, jmethodID id, uint32_t *index)
{
    for (*index = 0; *index < compiled->method_count; ++*index)
        if (compiled->methods[*index].id == id)
            return compiled->methods[*index].name != NULL;
    if (compiled->method_count == compiled->method_capacity) {
        size_t capacity = 2 * compiled->method_capacity + FIRST_CAPACITY;
        if (!grow(&compiled->methods, capacity, sizeof *compiled->methods))
            return false;
        compiled->method_capacity = capacity;
    }
    return java_method_read(compiled->jvmti, compiled->names, id,
                            &compiled->methods[compiled->method_count++]);
}

static bool make_room_for_inline(struct compiled_method *compiled)
{
    if (compiled->function.inline_count < compiled->inline_capacity)
        return true;
    size_t capacity = 2 * compiled->inline_capacity + FIRST_CAPACITY;
    if (!grow(&compiled->inlines, capacity, sizeof *compiled->inlines) ||
        !grow(&compiled->links, capacity + 1, sizeof *compiled->links))
        return false;
    compiled->inline_capacity = capacity;
    return true;
}

/* Moves `*frame` on to the method that is inlined at one of its bytecodes. */
static bool enter_call(struct compiled_method *compiled, jint call_index, jmethodID id,
                       uint32_t *frame)
{
    uint32_t caller = *frame, method;
    for (*frame = compiled->links[caller].first_callee; *frame;
         *frame = compiled->links[*frame].next_sibling)
        if (compiled->links[*frame].id == id && compiled->links[*frame].call_index == call_index)
            return true;
    if (!find_method(compiled, id, &method) || !make_room_for_inline(compiled))
        return false;
    struct inline_links *links = compiled->links;
    const struct java_method *calling = &compiled->methods[links[caller].method];
    compiled->inlines[compiled->function.inline_count++] =
        (struct perfloom_jit_inline){.name = compiled->methods[method].name->text,
                                     .call_file = calling->name->file,
                                     .call_line = java_method_line(calling, call_index),
                                     .caller = caller};
    *frame = (uint32_t)compiled->function.inline_count;
    links[*frame] = (struct inline_links){id, call_index, method, 0, links[caller].first_callee};
    links[caller].first_callee = *frame;
    return true;
}

/* A position that cannot be read has no line. */
static struct perfloom_jit_line position_of(struct compiled_method *compiled,
                                            const PCStackInfo *stack)
{
    uint32_t frame = 0;
    bool is_known = stack->numstackframes > 0;
    for (jint depth = stack->numstackframes - 1; is_known && depth > 0; depth--)
        is_known = enter_call(compiled, stack->bcis[depth], stack->methods[depth - 1], &frame);
    if (!is_known)
        return (struct perfloom_jit_line){0};
    const struct java_method *method = &compiled->methods[compiled->links[frame].method];
    return (struct perfloom_jit_line){.line = java_method_line(method, stack->bcis[0]),
                                      .frame = frame,
                                      .file = method->name->file};
}

static void add_line(struct compiled_method *compiled, struct perfloom_jit_line line, size_t offset)
{
    size_t *count = &compiled->function.line_count;
    const struct perfloom_jit_line *last = *count ? &compiled->lines[*count - 1] : NULL;
    line.offset = (uint32_t)offset;
    if (!last || last->line != line.line || last->frame != line.frame)
        compiled->lines[(*count)++] = line;
}

/* HotSpot gives the address at which the instructions of a position end, not where they begin. */
static void add_lines(struct compiled_method *compiled,
                      const jvmtiCompiledMethodLoadInlineRecord *record)
{
    struct perfloom_jit_function *function = &compiled->function;
    if (record->numpcs <= 0 || !make_room_for_inline(compiled) ||
        !grow(&compiled->lines, (size_t)record->numpcs + 1, sizeof *compiled->lines))
        return;
    compiled->links[0] = (struct inline_links){0};
    size_t start = 0;
    for (jint i = 0; i < record->numpcs; i++) {
        size_t end = (uintptr_t)record->pcinfo[i].pc - (uintptr_t)function->code;
        if (end <= start || end > function->code_size)
            continue;
        add_line(compiled, position_of(compiled, &record->pcinfo[i]), start);
        start = end;
    }
    /* What follows the last position must not pass for the method that was inlined there. */
    add_line(compiled, (struct perfloom_jit_line){0}, start);
    function->lines = compiled->lines;
    function->inlines = compiled->inlines;
}

bool compiled_method_describe(struct compiled_method *compiled, jmethodID id, const void *records)
{
    uint32_t index;
    if (!find_method(compiled, id, &index))
        return false;
    compiled->function.name = compiled->methods[index].name->text;
    const jvmtiCompiledMethodLoadRecordHeader *record = records;
    while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
        record = record->next;
    if (record)
        add_lines(compiled, (const jvmtiCompiledMethodLoadInlineRecord *)record);
    return true;
}

void compiled_method_free(struct compiled_method *compiled)
{
    for (size_t i = 0; i < compiled->method_count; i++)
        java_method_free(compiled->jvmti, compiled->names, &compiled->methods[i]);
    free(compiled->methods);
    free(compiled->lines);
    free(compiled->inlines);
    free(compiled->links);
}
