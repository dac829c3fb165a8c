#include "code/jit_object.h"

#include <errno.h>

#include "base/cursor.h"
#include "code/debug_info.h"
#include "code/frame_table.h"
#include "code/object_image.h"

struct describer {
    struct perfloom_jit *jit;
    const struct perfloom_object_image *source;
    const struct process_memory *memory;
    struct warnings *warnings;
    struct object_image image;
    struct debug_info *dwarf;
    struct frame_table frames;
    elf_symbol_vec functions;
    struct arena names;

    /* For one function at a time. */
    u8_vec code, eh_frame;
    u64_vec boundaries;
    source_stack stack;
    VEC(struct perfloom_jit_line) lines;
    VEC(struct perfloom_jit_inline) inlines;
    struct interner distinct_inlines;
};

static void describer_free(struct describer *describer)
{
    debug_info_close(describer->dwarf);
    frame_table_free(&describer->frames);
    object_image_free(&describer->image);
    vec_free(&describer->functions);
    arena_free(&describer->names);
    vec_free(&describer->code);
    vec_free(&describer->eh_frame);
    vec_free(&describer->boundaries);
    vec_free(&describer->stack);
    vec_free(&describer->lines);
    vec_free(&describer->inlines);
    interner_free(&describer->distinct_inlines);
}

struct error *error_from_library(int code, const struct perfloom_error *failure)
{
    if (!code)
        return NULL;
    const char *cause = strerror(code);
    if (!ends_with(failure->message, cause))
        return error_new("%s", failure->message);
    int length = (int)(strlen(failure->message) - strlen(cause) - strlen(": "));
    return error_system(code, "%.*s", length, failure->message);
}

/* ---- Which functions there are ---- */

static const struct elf_section *section_of(const struct describer *describer,
                                            const struct elf_symbol *symbol)
{
    return &describer->image.file->sections.items[symbol->section];
}

static u64 bytes_to_section_end(const struct describer *describer, const struct elf_symbol *symbol)
{
    const struct elf_section *section = section_of(describer, symbol);
    u64 offset = symbol->address - section->address;
    return section_has_live_code(section) && offset < section->size ? section->size - offset : 0;
}

/* Of several names for one address, a global one comes first. */
static int compare_functions(const void *a, const void *b)
{
    const struct elf_symbol *left = a, *right = b;
    int order = COMPARE(left->address, right->address);
    order = order ? order : COMPARE(left->binding == STB_LOCAL, right->binding == STB_LOCAL);
    return order ? order : strcmp(left->name, right->name);
}

/* ORC's lazy compilation renames the static function f to __orc_lcl.f.N. */
static struct error *restore_name(struct describer *describer, struct elf_symbol *function)
{
    const char prefix[] = "__orc_lcl.";
    if (!starts_with(function->name, prefix))
        return NULL;
    const char *name = function->name + strlen(prefix), *number = strrchr(name, '.');
    if (number && number > name)
        TRY_ALLOC(function->name = arena_copy(&describer->names, name, (size_t)(number - name)));
    return NULL;
}

static struct error *list_functions(struct describer *describer)
{
    elf_symbol_vec *functions = &describer->functions;
    vec_for_each (symbol, &describer->image.symbols)
        if ((symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC) && *symbol->name &&
            symbol->section < describer->image.file->sections.count &&
            bytes_to_section_end(describer, symbol))
            TRY(vec_push(functions, *symbol));
    vec_sort(functions, compare_functions);
    size_t kept = 0;
    vec_for_each (function, functions)
        if (!kept || functions->items[kept - 1].address != function->address)
            functions->items[kept++] = *function;
    functions->count = kept;
    vec_for_each (function, functions)
        TRY(restore_name(describer, function));
    return NULL;
}

/* ---- One function ---- */

/* A symbol without a size, as assembly code has, reaches to the next one. */
static void measure(const struct describer *describer, const struct elf_symbol *symbol,
                    struct perfloom_jit_function *function)
{
    const struct elf_symbol *next = symbol == vec_last(&describer->functions) ? NULL : symbol + 1;
    u64 space = bytes_to_section_end(describer, symbol), beyond = 0;
    if (next && next->address - symbol->address < space) {
        space = next->address - symbol->address;
    } else {
        const struct perfloom_object_section *placed =
            object_image_placement(describer->source, section_of(describer, symbol));
        beyond = placed ? placed->room_after : 0;
    }
    function->code_size = symbol->size ? MIN(symbol->size, space) : space;
    function->room_after = space - function->code_size + beyond;
}

static struct error *find_code(struct describer *describer, const struct elf_symbol *symbol,
                               struct perfloom_jit_function *function)
{
    enum { LARGEST_FUNCTION = 1 << 30 };
    const struct elf_section *section = section_of(describer, symbol);
    const struct perfloom_object_section *placed =
        object_image_placement(describer->source, section);
    const struct process_memory *memory = describer->memory;
    if (placed && placed->bytes) {
        function->code = (const u8 *)placed->bytes + (symbol->address - section->address);
    } else if (!memory) {
        function->code = (const void *)(uintptr_t)symbol->address;
    } else if (function->code_size <= LARGEST_FUNCTION) {
        TRY(vec_reserve(&describer->code, function->code_size));
        if (memory->read(memory->context, symbol->address, describer->code.items,
                         function->code_size))
            function->code = describer->code.items;
    }
    return NULL;
}

/* Gives the number of the stack's innermost frame, adding the calls that are new. */
static struct error *number_frames(struct describer *describer, u32 *frame)
{
    const struct source_frame *stack = describer->stack.items;
    *frame = 0;
    for (size_t depth = describer->stack.count - 1; depth > 0; depth--) {
        const struct source_frame *caller = &stack[depth], *callee = caller - 1;
        struct perfloom_jit_inline call = {
            .name = callee->function ? callee->function : "??",
            .call_file = caller->file,
            .call_line = caller->line,
            .call_column = caller->column,
            .caller = *frame,
        };
        TRY(interner_add(&describer->distinct_inlines, &call, sizeof call, frame));
        if (++*frame > describer->inlines.count)
            TRY(vec_push(&describer->inlines, call));
    }
    return NULL;
}

static struct error *add_line(struct describer *describer, u64 address, u32 offset)
{
    TRY(debug_info_frames(describer->dwarf, address, &describer->stack));
    struct perfloom_jit_line line = {0};
    if (describer->stack.count) {
        const struct source_frame *innermost = describer->stack.items;
        line = (struct perfloom_jit_line){
            .line = innermost->line, .column = innermost->column, .file = innermost->file};
        TRY(number_frames(describer, &line.frame));
    }
    struct perfloom_jit_line last = {0};
    if (describer->lines.count)
        last = *vec_last(&describer->lines);
    if (line.line == last.line && line.column == last.column && line.frame == last.frame &&
        line.file == last.file)
        return NULL;
    line.offset = offset;
    return vec_push(&describer->lines, line);
}

static struct error *find_lines(struct describer *describer, struct perfloom_jit_function *function)
{
    if (!describer->dwarf)
        return NULL;
    describer->boundaries.count = describer->lines.count = describer->inlines.count = 0;
    interner_free(&describer->distinct_inlines);
    TRY(debug_info_boundaries(describer->dwarf, function->address,
                              function->address + function->code_size, &describer->boundaries));
    vec_for_each (address, &describer->boundaries)
        TRY(add_line(describer, *address, (u32)(*address - function->address)));
    function->lines = describer->lines.items;
    function->line_count = describer->lines.count;
    function->inlines = describer->inlines.items;
    function->inline_count = describer->inlines.count;
    return NULL;
}

static struct bytes frame_entry_at(const struct frame_table *frames, u64 offset)
{
    struct cursor cursor = cursor_over(frames->bytes, 0);
    cursor_seek(&cursor, offset);
    u64 length = cursor_u32(&cursor);
    cursor_seek(&cursor, offset);
    return cursor_bytes(&cursor, length + sizeof(u32));
}

/* Just the function's FDE and its CIE: the whole section for each would take quadratic time. */
static struct error *find_eh_frame(struct describer *describer,
                                   struct perfloom_jit_function *function)
{
    const struct frame_table *frames = &describer->frames;
    const struct frame_table_entry *entry = vec_floor(&frames->entries, start, function->address);
    if (!entry || function->address - entry->start >= entry->size)
        return NULL;
    struct bytes fde = frame_entry_at(frames, entry->offset);
    if (!fde.size)
        return NULL;
    u64 link_at = sizeof(u32);
    struct bytes cie =
        frame_entry_at(frames, entry->offset + link_at - load_u32(fde.data + link_at));
    describer->eh_frame.count = 0;
    TRY(vec_append(&describer->eh_frame, cie.data, cie.size));
    TRY(vec_append(&describer->eh_frame, fde.data, fde.size));
    u32 link = (u32)(cie.size + link_at);
    memcpy(describer->eh_frame.items + link, &link, sizeof link);
    function->eh_frame = describer->eh_frame.items;
    function->eh_frame_size = describer->eh_frame.count;
    function->eh_frame_address = frames->address + entry->offset - cie.size;
    return NULL;
}

static struct error *describe(struct describer *describer, const struct elf_symbol *symbol)
{
    struct perfloom_jit_function function = {
        .struct_size = sizeof function, .name = symbol->name, .address = symbol->address};
    measure(describer, symbol, &function);
    TRY(find_code(describer, symbol, &function));
    if (!function.code) {
        warnings_add(describer->warnings, "skipped JIT functions whose code cannot be read");
        return NULL;
    }
    TRY(find_lines(describer, &function));
    TRY(find_eh_frame(describer, &function));
    struct perfloom_error failure;
    int code = perfloom_jit_load(describer->jit, &function, &failure);
    if (code == EINVAL && function.eh_frame_size) {
        warnings_add(describer->warnings,
                     "some JIT functions lack unwind information: their "
                     ".eh_frame is damaged or of a form that is not supported");
        function.eh_frame_size = 0;
        code = perfloom_jit_load(describer->jit, &function, &failure);
    }
    return error_from_library(code, &failure);
}

/* ---- The whole object ---- */

static struct error *open_details(struct describer *describer)
{
    const struct object_image *image = &describer->image;
    const struct elf_section *eh_frame = elf_file_section(image->file, ".eh_frame");
    if (eh_frame && !image->has_broken_eh_frame) {
        describer->frames.bytes = eh_frame->bytes;
        describer->frames.address = eh_frame->address;
        TRY(frame_table_index(&describer->frames));
    }
    if (image->has_broken_dwarf)
        return NULL;
    struct debug_info_options options = {.warnings = describer->warnings};
    return warnings_tolerate(describer->warnings,
                             debug_info_open(image->file, &options, &describer->dwarf));
}

struct error *jit_object_load(struct perfloom_jit *jit, const struct perfloom_object_image *source,
                              const struct process_memory *memory, struct warnings *warnings,
                              struct jit_object *object)
{
    SCOPED(describer_free)
    struct describer describer = {
        .jit = jit, .source = source, .memory = memory, .warnings = warnings};
    TRY(object_image_read(source, warnings, &describer.image));
    TRY(list_functions(&describer));
    TRY(open_details(&describer));
    vec_for_each (section, &describer.image.file->sections)
        if (section_has_live_code(section))
            TRY(vec_push(&object->ranges, (struct code_range){section->address, section->size}));
    vec_for_each (function, &describer.functions)
        TRY(describe(&describer, function));
    return NULL;
}

struct error *jit_object_unload(struct perfloom_jit *jit, struct jit_object *object)
{
    struct perfloom_error failure;
    int code = 0;
    vec_for_each (range, &object->ranges)
        code = code ? code : perfloom_jit_unload(jit, range->address, range->size, &failure);
    vec_free(&object->ranges);
    return error_from_library(code, &failure);
}
