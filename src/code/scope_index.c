#include "code/scope_index.h"

#include <dwarf.h>

#include "base/map.h"
#include "base/radix_sort.h"

enum { MAX_DEPTH = 2000, ATTRIBUTE_GNU_DISCRIMINATOR = 0x2136, MAX_REFERENCES = 16 };

struct walk {
    struct scope_index *index;
    const struct scope_source *source;
    bool types_hold_code, skips_functions;
};

static struct error *add_ranges(struct walk *walk, Dwarf_Die *entry, u32 scope)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t position = 0;;) {
        position = walk->source->split ? split_unit_ranges(walk->source->split, entry, position,
                                                           &base, &start, &end)
                                       : dwarf_ranges(entry, position, &base, &start, &end);
        if (position <= 0)
            return NULL;
        if (start < walk->source->lowest_address || end < start)
            start = end = 0;
        TRY(vec_push(&walk->index->ranges, (struct scope_range){start, end, scope}));
    }
}

/* `scope` is the enclosing scope, and becomes that of the entry's children. */
static struct error *add_scope(struct walk *walk, Dwarf_Die *entry, bool is_inlined, u32 *scope)
{
    struct scope_index *index = walk->index;
    size_t range_count = index->ranges.count;
    u32 parent = is_inlined ? *scope : NO_SCOPE;
    if (dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges))
        TRY(add_ranges(walk, entry, (u32)index->scopes.count));
    if (!is_inlined && index->ranges.count == range_count) {
        *scope = NO_SCOPE;
        return NULL;
    }
    *scope = (u32)index->scopes.count;
    return vec_push(&index->scopes,
                    (struct scope){.entry = *entry, .parent = parent, .is_inlined = is_inlined});
}

static bool may_hold_code(const struct walk *walk, int tag)
{
    switch (tag) {
    case DW_TAG_subprogram:
        return !walk->skips_functions;
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
        return true;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
    case DW_TAG_interface_type:
        return walk->types_hold_code;
    default:
        return false;
    }
}

static struct error *walk_children(struct walk *walk, Dwarf_Die *parent, u32 scope, int depth)
{
    if (depth > MAX_DEPTH)
        return error_new("entries are nested more than %d deep", MAX_DEPTH);
    Dwarf_Die entry;
    int status = dwarf_child(parent, &entry);
    for (; status == 0; status = dwarf_siblingof(&entry, &entry)) {
        int tag = dwarf_tag(&entry);
        if (!may_hold_code(walk, tag))
            continue;
        u32 inner = scope;
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            TRY(add_scope(walk, &entry, tag == DW_TAG_inlined_subroutine, &inner));
        TRY(walk_children(walk, &entry, inner, depth + 1));
    }
    return status < 0 ? error_new("%s", dwarf_errmsg(-1)) : NULL;
}

struct error *scope_index_read_unit(struct scope_index *index, struct scope_source *source)
{
    int language = dwarf_srclang(&source->root);
    bool is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                language == DW_LANG_C11;
    struct walk walk = {index, source, .types_hold_code = !is_c};
    return walk_children(&walk, &source->root, NO_SCOPE, 0);
}

struct error *scope_index_read_function(struct scope_index *index, struct scope_source *source,
                                        Dwarf_Die *entry)
{
    struct walk walk = {index, source, .skips_functions = true};
    u32 scope = NO_SCOPE;
    TRY(add_scope(&walk, entry, false, &scope));
    return walk_children(&walk, entry, scope, 0);
}

struct error *scope_index_add_function(struct scope_index *index, struct scope_source *source,
                                       Dwarf_Die *entry)
{
    u32 scope = NO_SCOPE;
    return add_scope(&(struct walk){.index = index, .source = source}, entry, false, &scope);
}

/* Flattening gives each address where a range starts or ends a slot. A slot that is in use holds
 * the piece that begins there. */
struct slots {
    VEC(struct scope_range) pieces;
    u64_vec in_use; /* a bit each */
};

static void slots_free(struct slots *slots)
{
    vec_free(&slots->pieces);
    vec_free(&slots->in_use);
}

static struct error *create_slots(const struct scope_index *index, struct slots *slots)
{
    TRY(vec_reserve(&slots->pieces, 2 * index->ranges.count));
    vec_for_each (range, &index->ranges) {
        TRY(vec_push(&slots->pieces, (struct scope_range){.start = range->start}));
        TRY(vec_push(&slots->pieces, (struct scope_range){.start = range->end}));
    }
    TRY(vec_sort_by(&slots->pieces, start));
    size_t kept = 0;
    vec_for_each (piece, &slots->pieces)
        if (!kept || slots->pieces.items[kept - 1].start != piece->start)
            slots->pieces.items[kept++] = *piece;
    slots->pieces.count = kept;
    return vec_extend_to(&slots->in_use, slots->pieces.count / 64 + 1);
}

static size_t slot_of(const struct slots *slots, u64 address)
{
    return count_up_to(slots->pieces.items, slots->pieces.count, start, address) - 1;
}

static void fill_slot(struct slots *slots, size_t slot, u64 end, u32 scope)
{
    slots->pieces.items[slot].end = end;
    slots->pieces.items[slot].scope = scope;
    slots->in_use.items[slot / 64] |= 1ULL << (slot % 64);
}

static struct scope_range *piece_at_or_before(const struct slots *slots, size_t slot)
{
    size_t word = slot / 64;
    u64 bits = slots->in_use.items[word] & (UINT64_MAX >> (63 - slot % 64));
    while (!bits && word)
        bits = slots->in_use.items[--word];
    return bits ? &slots->pieces.items[word * 64 + 63 - (size_t)__builtin_clzll(bits)] : NULL;
}

/* A later range cuts a hole into the piece in which it starts. Where compilers emit ranges that do
 * not nest, this gives the same answer as LLVM's tools. */
static void overlay(struct slots *slots, const struct scope_range *range)
{
    size_t slot = slot_of(slots, range->start);
    struct scope_range *outer = piece_at_or_before(slots, slot);
    if (outer && range->start < outer->end) {
        if (range->end < outer->end)
            fill_slot(slots, slot_of(slots, range->end), outer->end, outer->scope);
        outer->end = range->start;
    }
    fill_slot(slots, slot, range->end, range->scope);
}

struct error *scope_index_flatten(struct scope_index *index)
{
    if (index->is_flat)
        return NULL;
    index->is_flat = true;
    SCOPED(slots_free) struct slots slots = {0};
    TRY(create_slots(index, &slots));
    vec_for_each (range, &index->ranges)
        if (range->start < range->end)
            overlay(&slots, range);
    vec_for_each (piece, &slots.pieces)
        if (piece->start < piece->end)
            TRY(vec_push(&index->innermost, *piece));
    return NULL;
}

void scope_index_free(struct scope_index *index)
{
    vec_free(&index->scopes);
    vec_free(&index->ranges);
    vec_free(&index->innermost);
}

/* What one pass over the attributes of an entry, and of those that it refers to, has found. */
struct description {
    struct scope *scope;
    const char *linkage_name, *name;
    bool has_file, has_line, has_origin;
    Dwarf_Die origin;
};

static u32 number_of(Dwarf_Attribute *attribute)
{
    Dwarf_Word value;
    return dwarf_formudata(attribute, &value) == 0 ? (u32)value : 0;
}

static int note_attribute(Dwarf_Attribute *attribute, void *context)
{
    struct description *found = context;
    unsigned name = dwarf_whatattr(attribute);
    if ((name == DW_AT_linkage_name || name == DW_AT_MIPS_linkage_name) && !found->linkage_name) {
        found->linkage_name = dwarf_formstring(attribute);
    } else if (name == DW_AT_name && !found->name) {
        found->name = dwarf_formstring(attribute);
    } else if (name == DW_AT_decl_file && !found->has_file) {
        found->has_file = true;
        if (attribute->cu == found->scope->entry.cu)
            found->scope->function_file = number_of(attribute);
    } else if (name == DW_AT_decl_line && !found->has_line) {
        found->has_line = true;
        found->scope->function_line = number_of(attribute);
    } else if (name == DW_AT_abstract_origin || name == DW_AT_specification) {
        found->has_origin = dwarf_formref_die(attribute, &found->origin);
    } else if (name == DW_AT_call_file) {
        found->scope->call_file = number_of(attribute);
    } else if (name == DW_AT_call_line) {
        found->scope->call_line = number_of(attribute);
    } else if (name == DW_AT_call_column) {
        found->scope->call_column = number_of(attribute);
    } else if (name == ATTRIBUTE_GNU_DISCRIMINATOR) {
        found->scope->call_discriminator = number_of(attribute);
    }
    return DWARF_CB_OK;
}

void scope_describe(struct scope *scope)
{
    if (scope->is_described)
        return;
    scope->is_described = true;
    scope->function_file = scope->call_file = UINT32_MAX;
    struct description found = {.scope = scope, .has_origin = true, .origin = scope->entry};
    for (int i = 0; i < MAX_REFERENCES && found.has_origin; i++) {
        Dwarf_Die entry = found.origin;
        found.has_origin = false;
        scope->declaration = entry.addr;
        dwarf_getattrs(&entry, note_attribute, &found, 0);
    }
    scope->function = found.linkage_name ? found.linkage_name : found.name;
    scope->plain_name = found.name;
}

/* Of the rows at an address, from 0. libdw keeps them all, in their order. */
static u32 line_of_view(Dwarf_Die *unit, u64 address, u64 view)
{
    Dwarf_Lines *rows;
    size_t low = 0, high;
    if (dwarf_getsrclines(unit, &rows, &high) != 0)
        return 0;
    Dwarf_Addr at;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (dwarf_lineaddr(dwarf_onesrcline(rows, middle), &at) == 0 && at < address)
            low = middle + 1;
        else
            high = middle;
    }
    for (Dwarf_Line *row;
         dwarf_lineaddr(row = dwarf_onesrcline(rows, low++), &at) == 0 && at == address;) {
        bool is_end;
        int line;
        if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end && !view--)
            return dwarf_lineno(row, &line) == 0 ? (u32)line : 0;
    }
    return 0;
}

/* `range` is the scope's first. An inlined call names its entry's row, if gcc kept that. */
static u32 entry_line(struct scope *scope, const struct scope_range *range, Dwarf_Die *unit)
{
    Dwarf_Attribute view;
    Dwarf_Addr entry;
    if (!scope->is_inlined)
        return line_of_view(unit, range->start, 0);
    if (!dwarf_attr(&scope->entry, DW_AT_GNU_entry_view, &view) ||
        dwarf_entrypc(&scope->entry, &entry) != 0)
        return 0;
    return line_of_view(unit, entry, number_of(&view));
}

struct error *scope_index_infer_lines(struct scope_index *index, Dwarf_Die *unit)
{
    SCOPED(map_free) struct map lines = {0};
    vec_for_each (range, &index->ranges) {
        struct scope *scope = &index->scopes.items[range->scope];
        scope_describe(scope);
        bool is_first = range == index->ranges.items || range[-1].scope != range->scope;
        u32 line =
            scope->function_line || !is_first || !range->start ? 0 : entry_line(scope, range, unit);
        /* A part that was split off a function starts further down. */
        const struct map_entry *known = map_find(&lines, (uintptr_t)scope->declaration, 0);
        if (line && (!known || line < known->value))
            TRY(map_set(&lines, (uintptr_t)scope->declaration, 0, line));
    }
    vec_for_each (scope, &index->scopes) {
        const struct map_entry *known = map_find(&lines, (uintptr_t)scope->declaration, 0);
        if (known && !scope->function_line)
            scope->function_line = (u32)known->value;
    }
    return NULL;
}
