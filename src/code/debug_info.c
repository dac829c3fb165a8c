#include "code/debug_info.h"

#include <dwarf.h>

#include "base/file.h"
#include "code/line_table.h"
#include "code/unit_scopes.h"

struct unit {
    Dwarf_Die root;
    bool is_open, is_indexed, has_sought_function_lines, has_function_lines;
    struct split_unit *split;
    struct error *split_problem;
    struct unit_scopes scopes;
    struct line_table lines;
};

enum { LINE_BIAS = 0x40 };

struct unit_range {
    u64 start, end;
    u32 unit;
};

struct debug_info {
    const struct elf_file *file;
    struct warnings *warnings;
    struct debug_sections sections;
    struct split_source split_source;
    u64 lowest_address, resident_size;
    const struct elf_section *injected_text; /* NULL unless perf inject wrote the file */
    bool has_units, keeps_split_problems, infers_function_lines;
    VEC(struct unit) units;
    VEC(struct unit_range) ranges; /* by address, and disjoint */
    struct arena arena;
};

/* Linkers point the DWARF of discarded code at or just above 0. */
static u64 lowest_code_address(const struct elf_file *file)
{
    u64 lowest = UINT64_MAX;
    vec_for_each (section, &file->sections)
        if (section->flags & SHF_EXECINSTR)
            lowest = MIN(lowest, section->address);
    return file->type == ET_REL || lowest == UINT64_MAX ? 0 : lowest;
}

struct error *debug_info_open(const struct elf_file *file, const struct debug_info_options *options,
                              struct debug_info **info)
{
    *info = NULL;
    OWNED(debug_info) result = NULL;
    TRY_ALLOC(result = calloc(1, sizeof *result));
    result->file = file;
    result->lowest_address = lowest_code_address(file);
    if (starts_with(path_base(file->path), "jitted-"))
        result->injected_text = elf_file_section(file, ".text");
    result->split_source = (struct split_source){.file = file, .sections = &result->sections};
    result->warnings = options ? options->warnings : NULL;
    result->keeps_split_problems = options && options->keeps_split_problems;
    result->infers_function_lines = options && options->infers_function_lines;
    if (options && options->package_path)
        TRY_ALLOC(result->split_source.package_path =
                      arena_text(&result->arena, options->package_path));
    TRY(debug_sections_load(&result->sections, file, ""));
    if (!result->sections.bytes[DEBUG_INFO].size)
        return NULL;
    TRY(debug_sections_begin(&result->sections, file->path));
    *info = TAKE(result);
    return NULL;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    vec_for_each (unit, &info->units) {
        unit_scopes_free(&unit->scopes);
        line_table_free(&unit->lines);
        split_unit_close(unit->split);
        error_free(unit->split_problem);
    }
    vec_free(&info->units);
    vec_free(&info->ranges);
    split_source_free(&info->split_source);
    debug_sections_free(&info->sections);
    arena_free(&info->arena);
    free(info);
}

/* Damage costs only the unit that it is in. */
static struct error *tolerate(struct debug_info *info, struct error *error)
{
    return warnings_tolerate(
        info->warnings, error_context(error, "some DWARF of %s is unusable", info->file->path));
}

/* Each unit is read through once, and then only a few of its entries are looked at. */
static void release_now_and_then(struct debug_info *info)
{
    enum { MOST_RESIDENT = 32 << 20 };
    const struct bytes *sections = info->sections.bytes;
    info->resident_size += sections[DEBUG_INFO].size / info->units.count;
    if (info->resident_size < MOST_RESIDENT)
        return;
    info->resident_size = 0;
    for (enum debug_section which = 0; which < DEBUG_SECTION_COUNT; which++)
        elf_file_release(info->file, sections[which]);
}

static struct error *open_unit(struct debug_info *info, struct unit *unit)
{
    if (unit->is_open)
        return NULL;
    unit->is_open = true;
    release_now_and_then(info);
    unit->split_problem = split_unit_open(&info->split_source, &unit->root, &unit->split);
    struct split_unit *split = unit->split;
    unit->scopes.source =
        (struct scope_source){split ? &split->sections : &info->sections, split,
                              split ? split->root : unit->root, info->lowest_address};
    return info->keeps_split_problems ? NULL : tolerate(info, TAKE(unit->split_problem));
}

static struct error *read_functions(struct debug_info *info, struct unit *unit,
                                    struct scope_index **index)
{
    TRY(open_unit(info, unit));
    return tolerate(info, unit_scopes_functions(&unit->scopes, index));
}

static struct error *read_all_scopes(struct debug_info *info, struct unit *unit,
                                     struct scope_index **index)
{
    TRY(open_unit(info, unit));
    return tolerate(info, unit_scopes_all(&unit->scopes, index));
}

static struct error *index_unit(struct debug_info *info, struct unit *unit)
{
    if (unit->is_indexed)
        return NULL;
    unit->is_indexed = true;
    TRY(open_unit(info, unit));
    if (info->infers_function_lines) {
        struct scope_index *index;
        TRY(read_all_scopes(info, unit, &index));
        TRY(scope_index_infer_lines(index, &unit->root));
    }
    Dwarf_Attribute attribute;
    struct line_table_source source = {
        .sections = &info->sections,
        .unit_directory = dwarf_formstring(dwarf_attr(&unit->root, DW_AT_comp_dir, &attribute)),
        .lowest_address = info->lowest_address,
    };
    if (info->injected_text)
        source.open_end = info->injected_text->address + info->injected_text->size + LINE_BIAS;
    if (dwarf_formudata(dwarf_attr(&unit->root, DW_AT_stmt_list, &attribute), &source.offset) != 0)
        return NULL;
    return tolerate(info, line_table_read(&unit->lines, &source));
}

/* perf inject writes a file for each JIT function, whose one unit has lines and nothing else. It
 * passes on the 0x40 that LLVM and V8 add to their addresses; other tables start before that. */
static struct error *add_injected_range(struct debug_info *info, u32 index)
{
    struct unit *unit = &info->units.items[index];
    const struct elf_section *text = info->injected_text;
    /* V8 gives its baseline code the table of its bytecode. */
    const struct elf_section *names = elf_file_section(info->file, ".strtab");
    if (names && names->bytes.size &&
        memmem(names->bytes.data, names->bytes.size, "JS:^", strlen("JS:^")))
        return NULL;
    TRY(index_unit(info, unit));
    if (!unit->lines.sequences.count)
        return NULL;
    u64 bias = unit->lines.sequences.items[0].start >= text->address + LINE_BIAS ? LINE_BIAS : 0;
    vec_for_each (sequence, &unit->lines.sequences) {
        sequence->start -= bias;
        sequence->end -= bias;
    }
    return vec_push(&info->ranges,
                    (struct unit_range){text->address, text->address + text->size, index});
}

static struct error *add_unit_ranges(struct debug_info *info, u32 index)
{
    struct unit *unit = &info->units.items[index];
    if (info->injected_text)
        return add_injected_range(info, index);
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit->root, at, &base, &start, &end)) > 0;)
        if (start >= info->lowest_address && start < end)
            TRY(vec_push(&info->ranges, (struct unit_range){start, end, index}));
    if (dwarf_hasattr(&unit->root, DW_AT_ranges) || dwarf_hasattr(&unit->root, DW_AT_high_pc) ||
        !dwarf_hasattr(&unit->root, DW_AT_low_pc))
        return NULL;
    /* Strict DWARF 2 cannot state the ranges of a unit that is not contiguous. */
    struct scope_index *functions;
    TRY(read_functions(info, unit, &functions));
    vec_for_each (range, &functions->ranges)
        if (range->start < range->end)
            TRY(vec_push(&info->ranges, (struct unit_range){range->start, range->end, index}));
    return NULL;
}

static int compare_ranges(const void *a, const void *b)
{
    const struct unit_range *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->unit, right->unit);
}

/* Where several units claim an address, the first keeps it. */
static void make_ranges_disjoint(struct debug_info *info)
{
    vec_sort(&info->ranges, compare_ranges);
    size_t kept = 0;
    u64 covered = 0;
    vec_for_each (range, &info->ranges) {
        if (range->end <= covered)
            continue;
        range->start = MAX(range->start, covered);
        covered = range->end;
        info->ranges.items[kept++] = *range;
    }
    info->ranges.count = kept;
}

struct error *debug_info_list_units(struct debug_info *info)
{
    if (info->has_units)
        return NULL;
    info->has_units = true;
    Dwarf_CU *cu = NULL;
    Dwarf_Die root;
    int status;
    while ((status = dwarf_get_units(info->sections.dwarf, cu, &cu, NULL, NULL, &root, NULL)) ==
           0) {
        int tag = root.addr ? dwarf_tag(&root) : 0;
        if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
            continue;
        TRY(vec_push(&info->units, (struct unit){.root = root}));
        TRY(add_unit_ranges(info, (u32)info->units.count - 1));
    }
    make_ranges_disjoint(info);
    return status < 0 ? tolerate(info, error_new("%s", dwarf_errmsg(-1))) : NULL;
}

static struct error *push_frames(struct debug_info *info, struct unit *unit, u64 address,
                                 source_stack *stack, u64 *end)
{
    const struct line_row *row = line_table_find(&unit->lines, address, end);
    struct source_frame frame = {0};
    if (row) {
        frame = (struct source_frame){
            .line = row->line, .column = row->column, .discriminator = row->discriminator};
        TRY(line_table_path(&unit->lines, row->file, &info->arena, &frame.file));
    }
    struct scope_index *index;
    TRY(tolerate(info, unit_scopes_at(&unit->scopes, address, end, &index)));
    const struct scope_range *range = find_range(&index->innermost, address, end);
    if (!range)
        return row ? vec_push(stack, frame) : NULL;
    for (struct scope *scope = &index->scopes.items[range->scope];;
         scope = &index->scopes.items[scope->parent]) {
        scope_describe(scope);
        frame.function = scope->function;
        frame.plain_name = scope->plain_name;
        frame.function_line = scope->function_line;
        frame.declaration = scope->declaration;
        TRY(line_table_path(&unit->lines, scope->function_file, &info->arena,
                            &frame.function_file));
        TRY(vec_push(stack, frame));
        if (scope->parent == NO_SCOPE)
            return NULL;
        frame.line = scope->call_line;
        frame.column = scope->call_column;
        frame.discriminator = scope->call_discriminator;
        TRY(line_table_path(&unit->lines, scope->call_file, &info->arena, &frame.file));
    }
}

struct error *debug_info_frames_until(struct debug_info *info, u64 address, source_stack *stack,
                                      u64 *end)
{
    stack->count = 0;
    *end = UINT64_MAX;
    TRY(debug_info_list_units(info));
    const struct unit_range *range = find_range(&info->ranges, address, end);
    if (!range)
        return NULL;
    struct unit *unit = &info->units.items[range->unit];
    TRY(index_unit(info, unit));
    return push_frames(info, unit, address, stack, end);
}

struct error *debug_info_frames(struct debug_info *info, u64 address, source_stack *stack)
{
    u64 end;
    return debug_info_frames_until(info, address, stack, &end);
}

struct error *debug_info_boundaries(struct debug_info *info, u64 start, u64 end, u64_vec *addresses)
{
    AUTO_VEC source_stack stack = {0};
    do {
        u64 next;
        TRY(vec_push(addresses, start));
        TRY(debug_info_frames_until(info, start, &stack, &next));
        start = MAX(next, start + 1);
    } while (start < end);
    return NULL;
}

static bool has_function_line(struct scope_index *index)
{
    vec_for_each (scope, &index->scopes) {
        scope_describe(scope);
        if (scope->function_line)
            return true;
    }
    return false;
}

static struct error *seek_function_lines(struct debug_info *info, struct unit *unit)
{
    if (unit->has_sought_function_lines)
        return NULL;
    unit->has_sought_function_lines = true;
    struct scope_index *index;
    TRY(read_functions(info, unit, &index));
    if (!has_function_line(index))
        TRY(read_all_scopes(info, unit, &index));
    unit->has_function_lines = has_function_line(index);
    return NULL;
}

struct error *debug_info_unit(struct debug_info *info, u64 address, struct debug_unit *found)
{
    *found = (struct debug_unit){0};
    TRY(debug_info_list_units(info));
    const struct unit_range *range = vec_floor(&info->ranges, start, address);
    if (!range || address >= range->end)
        return NULL;
    struct unit *unit = &info->units.items[range->unit];
    TRY(seek_function_lines(info, unit));
    Dwarf_Attribute attribute;
    Dwarf_Die *root = &unit->scopes.source.root;
    *found = (struct debug_unit){true, unit->has_function_lines,
                                 dwarf_formstring(dwarf_attr(root, DW_AT_producer, &attribute)),
                                 unit->split_problem};
    return NULL;
}

struct error *debug_info_functions(struct debug_info *info, debug_function_vec *functions)
{
    TRY(debug_info_list_units(info));
    vec_for_each (unit, &info->units) {
        struct scope_index *index;
        TRY(read_functions(info, unit, &index));
        vec_for_each (range, &index->ranges) {
            struct scope *scope = &index->scopes.items[range->scope];
            if (scope->is_inlined)
                continue;
            scope_describe(scope);
            if (scope->function)
                TRY(vec_push(functions, (struct debug_function){scope->function, range->start,
                                                                range->end, scope->declaration}));
        }
    }
    return NULL;
}

/* `range` is the scope's first. Only gcc says where a call is entered. */
static u64 entry_of(struct scope *scope, const struct scope_range *range)
{
    Dwarf_Addr entry;
    return dwarf_hasattr(&scope->entry, DW_AT_entry_pc) && dwarf_entrypc(&scope->entry, &entry) == 0
               ? entry
               : range->start;
}

struct error *debug_info_find_inlined(struct debug_info *info, symbol_test *matches,
                                      const char *name, u64_vec *addresses)
{
    TRY(debug_info_list_units(info));
    vec_for_each (unit, &info->units) {
        struct scope_index *index;
        TRY(read_all_scopes(info, unit, &index));
        vec_for_each (range, &index->ranges) {
            struct scope *scope = &index->scopes.items[range->scope];
            bool is_first = range == index->ranges.items || range[-1].scope != range->scope;
            if (!scope->is_inlined || !is_first || !range->start)
                continue;
            scope_describe(scope);
            if (scope->function && matches(scope->function, name))
                TRY(vec_push(addresses, entry_of(scope, range)));
        }
    }
    return NULL;
}

static bool ends_with_path(const char *path, const char *end)
{
    size_t before = strlen(path) - strlen(end);
    return ends_with(path, end) && (!before || path[before - 1] == '/');
}

static const char *without_dots(const char *path)
{
    while (starts_with(path, "./") || starts_with(path, "../"))
        path = strchr(path, '/') + 1;
    return path;
}

/* The table's path may be relative to the folder of the compiler. */
static bool is_statement_of(Dwarf_Line *row, const char *path, u32 line)
{
    int number;
    bool is_statement, is_end;
    if (dwarf_lineno(row, &number) != 0 || (u32)number != line ||
        dwarf_linebeginstatement(row, &is_statement) != 0 || !is_statement ||
        dwarf_lineendsequence(row, &is_end) != 0 || is_end)
        return false;
    const char *own = dwarf_linesrc(row, NULL, NULL);
    return own && (ends_with_path(own, without_dots(path)) ||
                   (*own != '/' && ends_with_path(path, without_dots(own))));
}

struct error *debug_info_find_line(struct debug_info *info, const char *path, u32 line,
                                   u64_vec *addresses)
{
    TRY(debug_info_list_units(info));
    vec_for_each (unit, &info->units) {
        Dwarf_Lines *rows;
        size_t count;
        Dwarf_Addr address;
        if (dwarf_getsrclines(&unit->root, &rows, &count) != 0)
            continue;
        for (size_t i = 0; i < count; i++)
            if (is_statement_of(dwarf_onesrcline(rows, i), path, line) &&
                dwarf_lineaddr(dwarf_onesrcline(rows, i), &address) == 0 &&
                address >= info->lowest_address)
                TRY(vec_push(addresses, address));
    }
    return NULL;
}
