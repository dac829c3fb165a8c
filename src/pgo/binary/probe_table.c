/* .pseudo_probe_desc is a list of {u64 GUID, u64 checksum, length, name}. .pseudo_probe is a list
 * of trees:
 *
 *     node  = u64 GUID, probe count, child count, probe..., {call index, node}...
 *     probe = index, u8 bits, (signed delta | u64 address), [discriminator]
 *
 * Deltas chain through the whole section. Each tree restarts the chain at its function's symbol,
 * unless the compiler was old enough to write absolute addresses. */
#include "pgo/binary/probe_table.h"

#include "base/cursor.h"

enum { MAX_INLINE_DEPTH = 2000 };
enum { TYPE_BITS = 0x0f, IS_SENTINEL = 0x20, HAS_DISCRIMINATOR = 0x40, IS_DELTA = 0x80 };

struct probe_decoder {
    struct probe_table *table;
    const struct probe_sources *sources;
    struct cursor cursor;
    struct map wanted, address_by_guid;
    u64 address;
    bool has_absolute_addresses;
};

static void decoder_free(struct probe_decoder *decoder)
{
    map_free(&decoder->wanted);
    map_free(&decoder->address_by_guid);
}

bool file_has_probes(const struct elf_file *file)
{
    return elf_file_section(file, ".pseudo_probe") && elf_file_section(file, ".pseudo_probe_desc");
}

static struct cursor section_cursor(const struct elf_file *file, const char *name)
{
    const struct elf_section *section = elf_file_section(file, name);
    return cursor_over(section->bytes, section->offset);
}

static int compare_descriptions(const void *a, const void *b)
{
    const struct probe_description *left = a, *right = b;
    return left->guid != right->guid ? COMPARE(left->guid, right->guid)
                                     : COMPARE(left->name.data, right->name.data);
}

static struct error *read_descriptions(struct probe_table *table, const struct elf_file *file)
{
    struct cursor cursor = section_cursor(file, ".pseudo_probe_desc");
    while (cursor_left(&cursor)) {
        struct probe_description description = {.guid = cursor_u64(&cursor)};
        description.checksum = cursor_u64(&cursor);
        description.name = cursor_bytes(&cursor, cursor_uleb(&cursor));
        TRY(vec_push(&table->descriptions, description));
    }
    vec_sort(&table->descriptions, compare_descriptions);
    return cursor_check(&cursor, ".pseudo_probe_desc");
}

static struct error *note_symbols_at(struct probe_decoder *decoder, code_offset offset)
{
    const elf_symbol_vec *symbols = decoder->sources->symbols;
    u64 address = decoder->sources->code->origin + offset;
    size_t end = count_up_to(symbols->items, symbols->count, address, address);
    for (; end && symbols->items[end - 1].address == address; end--) {
        const char *name = symbols->items[end - 1].name;
        TRY(map_set(&decoder->address_by_guid, guid_of_text(name, strlen(name)), 0, address));
    }
    return NULL;
}

static struct error *choose_functions(struct probe_decoder *decoder)
{
    const struct probe_sources *sources = decoder->sources;
    const struct function_table *functions = sources->functions;
    if (!sources->only_sampled) {
        vec_for_each (symbol, sources->symbols)
            TRY(map_set(&decoder->address_by_guid, guid_of_text(symbol->name, strlen(symbol->name)),
                        0, symbol->address));
        return NULL;
    }
    vec_for_each (function, &functions->functions) {
        if (!function->is_sampled)
            continue;
        TRY(map_set(&decoder->wanted, name_guid(sources->names, function->name), 0, 0));
        for_each_range (range, functions, function)
            TRY(note_symbols_at(decoder, range->start));
    }
    vec_for_each (other, &functions->other_guids.entries)
        if (functions->functions.items[other->key1].is_sampled)
            TRY(map_set(&decoder->wanted, other->key2, 0, 0));
    return NULL;
}

static struct error *add_node(struct probe_decoder *decoder, u64 guid, u32 parent, u32 call_index)
{
    struct probe_table *table = decoder->table;
    struct name_table *names = decoder->sources->names;
    struct probe_node node = {
        .parent = parent, .call_index = call_index, .first_probe = (u32)table->probes.count};
    const struct probe_description *found = vec_floor(&table->descriptions, guid, guid);
    if (found && found->guid == guid) {
        while (found > table->descriptions.items && found[-1].guid == guid)
            found--;
        node.checksum = found->checksum;
        TRY(name_table_add(names, (const char *)found->name.data, found->name.size, &node.name));
    } else {
        TRY(name_table_add_hash(names, guid, &node.name));
    }
    return vec_push(&table->nodes, node);
}

static void read_address(struct probe_decoder *decoder, u8 bits)
{
    if (bits & IS_DELTA) {
        decoder->address += (u64)cursor_sleb(&decoder->cursor);
        return;
    }
    decoder->address = cursor_u64(&decoder->cursor);
    if (!(bits & IS_SENTINEL)) {
        decoder->has_absolute_addresses = true;
        return;
    }
    /* A sentinel names the symbol at which a split part of the function begins. */
    const struct map_entry *part = map_find(&decoder->address_by_guid, decoder->address, 0);
    if (part)
        decoder->address = part->value;
}

static struct error *read_probe(struct probe_decoder *decoder, u32 node)
{
    struct probe probe = {.index = (u32)cursor_uleb(&decoder->cursor), .node = node};
    u8 bits = cursor_u8(&decoder->cursor);
    read_address(decoder, bits);
    probe.type = bits & TYPE_BITS;
    probe.offset = code_offset_of(decoder->sources->code, decoder->address);
    probe.discriminator = bits & HAS_DISCRIMINATOR ? (u32)cursor_uleb(&decoder->cursor) : 0;
    if (node == NO_PROBE_NODE || (bits & IS_SENTINEL))
        return NULL;
    decoder->table->nodes.items[node].probe_count++;
    return vec_push(&decoder->table->probes, probe);
}

static struct error *read_node(struct probe_decoder *decoder, u32 parent, u32 call_index, int depth)
{
    struct cursor *cursor = &decoder->cursor;
    u64 guid = cursor_u64(cursor);
    bool is_kept = depth ? parent != NO_PROBE_NODE
                         : !decoder->wanted.entries.count || map_find(&decoder->wanted, guid, 0);
    u32 node = is_kept ? (u32)decoder->table->nodes.count : NO_PROBE_NODE;
    if (is_kept)
        TRY(add_node(decoder, guid, parent, call_index));
    const struct map_entry *start = depth ? NULL : map_find(&decoder->address_by_guid, guid, 0);
    if (is_kept && start && !decoder->has_absolute_addresses)
        decoder->address = start->value;

    u64 probe_count = cursor_uleb(cursor), child_count = cursor_uleb(cursor);
    if (depth > MAX_INLINE_DEPTH)
        return error_new("%s: its pseudo probes are inlined more than %d deep",
                         decoder->sources->file->path, MAX_INLINE_DEPTH);
    for (; probe_count && !cursor->failed; probe_count--)
        TRY(read_probe(decoder, node));
    for (; child_count && !cursor->failed; child_count--)
        TRY(read_node(decoder, node, (u32)cursor_uleb(cursor), depth + 1));
    return NULL;
}

static int compare_probes(const void *a, const void *b, void *probes)
{
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    const struct probe *all = probes;
    return all[left].offset != all[right].offset ? COMPARE(all[left].offset, all[right].offset)
                                                 : COMPARE(left, right);
}

static struct error *sort_by_address(struct probe_table *table)
{
    AUTO_VEC u32_vec order = {0};
    for (u32 i = 0; i < table->probes.count; i++)
        if (table->probes.items[i].offset != EXTERNAL)
            TRY(vec_push(&order, i));
    vec_sort_with(&order, compare_probes, table->probes.items);
    vec_for_each (index, &order)
        TRY(vec_push(&table->by_address, table->probes.items[*index]));
    return NULL;
}

/* The parts of a coroutine, for one, have their own DWARF names and the coroutine's probes. */
static struct error *adopt_probe_name(const struct probe_table *table,
                                      const struct probe_sources *sources,
                                      struct binary_function *function)
{
    for_each_range (range, sources->functions, function) {
        size_t first = probe_index_from(table, range->start);
        if (!function_entered_at(sources->functions, range->start) ||
            first == probe_index_from(table, range->end))
            continue;
        const struct probe_node *node = &table->nodes.items[table->by_address.items[first].node];
        while (node->parent != NO_PROBE_NODE)
            node = &table->nodes.items[node->parent];
        return name_table_add_canonical(sources->names, name_text(sources->names, node->name),
                                        &function->callee_name);
    }
    return NULL;
}

struct error *probe_table_read(struct probe_table *table, const struct probe_sources *sources)
{
    SCOPED(decoder_free)
    struct probe_decoder decoder = {table, sources,
                                    .cursor = section_cursor(sources->file, ".pseudo_probe")};
    TRY(error_context(read_descriptions(table, sources->file), "%s", sources->file->path));
    TRY(choose_functions(&decoder));
    while (cursor_left(&decoder.cursor))
        TRY(read_node(&decoder, NO_PROBE_NODE, 0, 0));
    TRY(error_context(cursor_check(&decoder.cursor, ".pseudo_probe"), "%s", sources->file->path));
    TRY(sort_by_address(table));
    vec_for_each (function, &sources->functions->functions)
        if (function->is_sampled && function->has_other_symbol)
            TRY(adopt_probe_name(table, sources, function));
    return NULL;
}

void probe_table_free(struct probe_table *table)
{
    vec_free(&table->descriptions);
    vec_free(&table->nodes);
    vec_free(&table->probes);
    vec_free(&table->by_address);
}

size_t probe_index_from(const struct probe_table *table, code_offset offset)
{
    if (offset == 0)
        return 0;
    return count_up_to(table->by_address.items, table->by_address.count, offset, offset - 1);
}

const struct probe *call_probe_at(const struct probe_table *table, code_offset offset)
{
    for (size_t i = probe_index_from(table, offset); i < table->by_address.count; i++) {
        const struct probe *probe = &table->by_address.items[i];
        if (probe->offset != offset)
            break;
        if (probe->type != PROBE_BLOCK)
            return probe;
    }
    return NULL;
}

struct error *probe_node_callers(const struct probe_table *table, struct name_table *names,
                                 u32 node, u32_vec *frames)
{
    const struct probe_node *inlined = &table->nodes.items[node];
    if (inlined->parent == NO_PROBE_NODE)
        return NULL;
    if (!inlined->call_index) {
        frames->count = 0;
        return NULL;
    }
    TRY(probe_node_callers(table, names, inlined->parent, frames));
    u32 frame;
    TRY(name_table_add_frame(names, table->nodes.items[inlined->parent].name,
                             place_at(inlined->call_index, 0), &frame));
    return vec_push(frames, frame);
}
