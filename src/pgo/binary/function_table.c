#include "pgo/binary/function_table.h"

static struct error *get_function(struct function_table *table, struct name_table *names,
                                  const char *text, size_t length, u32 *function)
{
    u32 name, callee_name;
    TRY(name_table_add(names, text, length, &name));
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&table->by_name, name, 0));
    *function = (u32)(entry - table->by_name.entries.items);
    if (*function < table->functions.count)
        return NULL;
    TRY(name_table_add_canonical(names, name_text(names, name), &callee_name));
    return vec_push(&table->functions,
                    (struct binary_function){name, callee_name, NO_RANGE, .last_range = NO_RANGE});
}

static struct error *add_range(struct function_table *table, const struct function_sources *sources,
                               struct debug_function found, size_t name_length)
{
    code_offset start = code_offset_of(sources->code, found.start);
    if (found.start >= found.end || start == EXTERNAL)
        return NULL;
    code_offset end =
        start + (code_offset)MIN(found.end - found.start, sources->code->size - start);
    u32 index, range = (u32)table->ranges.count;
    TRY(get_function(table, sources->names, found.name, name_length, &index));
    TRY(vec_push(&table->ranges, (struct function_range){start, end, index, .next = NO_RANGE}));
    struct binary_function *function = &table->functions.items[index];
    if (function->first_range == NO_RANGE)
        function->first_range = range;
    else
        table->ranges.items[function->last_range].next = range;
    function->last_range = range;
    return NULL;
}

static int compare_starts(const void *a, const void *b)
{
    const struct range_start *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->range, right->range);
}

static struct error *index_starts(struct function_table *table)
{
    table->starts.count = 0;
    for (u32 i = 0; i < table->ranges.count; i++)
        TRY(vec_push(&table->starts, (struct range_start){table->ranges.items[i].start, i}));
    vec_sort(&table->starts, compare_starts);
    size_t kept = 0;
    vec_for_each (start, &table->starts)
        if (!kept || table->starts.items[kept - 1].start != start->start)
            table->starts.items[kept++] = *start;
    table->starts.count = kept;
    return NULL;
}

/* Without the suffixes that coroutine splitting, BOLT and the optimizers leave out of DWARF. */
static size_t source_name_length(const char *symbol)
{
    static const char *const suffixes[] = {".cleanup",    ".destroy",  ".resume", ".cold",
                                           ".warm",       ".llvm.",    ".part.",  ".isra.",
                                           ".constprop.", ".lto_priv."};
    return length_without_suffixes(symbol, suffixes, COUNT_OF(suffixes));
}

static bool has_name(const struct name_table *names, u32 name, const char *text, size_t length)
{
    struct bytes own = names->texts.strings.items[name];
    return own.size == length && memcmp(own.data, text, length) == 0;
}

/* Symbols come by address, so of the ranges not yet indexed only the newest can hold one. */
static struct error *add_symbol(struct function_table *table,
                                const struct function_sources *sources,
                                const struct elf_symbol *symbol)
{
    code_offset start = code_offset_of(sources->code, symbol->address);
    const struct function_range *range = function_range_at(table, start);
    const struct function_range *newest = table->ranges.count ? vec_last(&table->ranges) : NULL;
    if (!range && newest && newest->start <= start && start < newest->end)
        range = newest;
    size_t length = source_name_length(symbol->name), range_count = table->ranges.count;
    if (!range) {
        TRY(add_range(table, sources,
                      (struct debug_function){symbol->name, symbol->address,
                                              .end = symbol->address + symbol->size},
                      length));
        if (table->ranges.count > range_count)
            table->functions.items[vec_last(&table->ranges)->function].lacks_dwarf = true;
        return NULL;
    }
    struct binary_function *function = &table->functions.items[range->function];
    if (has_name(sources->names, function->name, symbol->name, length))
        return NULL;
    function->has_other_symbol = true;
    return map_set(&table->other_guids, range->function, guid_of_text(symbol->name, length), 0);
}

static void mark_entry(struct function_table *table, const struct function_sources *sources,
                       const struct elf_symbol *symbol)
{
    struct function_range *range =
        function_range_at(table, code_offset_of(sources->code, symbol->address));
    if (!range)
        return;
    if (sources->gcc_names) {
        range->is_entry |= !symbol_is_split_off(symbol->name);
        return;
    }
    const struct binary_function *function = &table->functions.items[range->function];
    range->is_entry |=
        function->first_range == function->last_range || function->lacks_dwarf ||
        function->has_other_symbol ||
        has_name(sources->names, function->name, symbol->name, canonical_length(symbol->name));
}

struct error *function_table_build(struct function_table *table,
                                   const struct function_sources *sources)
{
    AUTO_VEC debug_function_vec described = {0};
    if (sources->dwarf)
        TRY(debug_info_functions(sources->dwarf, &described));
    if (sources->gcc_names)
        TRY(gcc_names_apply(sources->gcc_names, &described, sources->symbols));
    vec_for_each (found, &described)
        TRY(add_range(table, sources, *found, strlen(found->name)));
    TRY(index_starts(table));
    if (sources->add_from_symbols) {
        vec_for_each (symbol, sources->symbols)
            if (symbol->type == STT_FUNC && symbol->size)
                TRY(add_symbol(table, sources, symbol));
        TRY(index_starts(table));
    }
    vec_for_each (symbol, sources->symbols)
        mark_entry(table, sources, symbol);
    return NULL;
}

void function_table_free(struct function_table *table)
{
    vec_free(&table->functions);
    vec_free(&table->ranges);
    vec_free(&table->starts);
    map_free(&table->by_name);
    map_free(&table->other_guids);
}

struct function_range *function_range_at(const struct function_table *table, code_offset offset)
{
    const struct range_start *start = vec_floor(&table->starts, start, offset);
    struct function_range *range = start ? &table->ranges.items[start->range] : NULL;
    return range && offset < range->end ? range : NULL;
}

struct binary_function *function_at(const struct function_table *table, code_offset offset)
{
    const struct function_range *range = function_range_at(table, offset);
    return range ? &table->functions.items[range->function] : NULL;
}

struct binary_function *function_entered_at(const struct function_table *table, code_offset offset)
{
    const struct function_range *range = function_range_at(table, offset);
    bool is_entry = range && range->start == offset && range->is_entry;
    return is_entry ? &table->functions.items[range->function] : NULL;
}
