#include "pgo/binary/location_map.h"

#include "pgo/model/pages.h"

/* Bounds the work for a line that spans much code, of which little may be asked for. */
enum { LONGEST_RUN = 256 };
enum { GCC_BASE_MASK = 0xff, GCC_FACTOR_SHIFT = 8, GCC_FACTOR_MASK = 0x7f };

static size_t cache_size(const struct location_map *map)
{
    return (size_t)map->code->size * sizeof *map->locations;
}

struct error *location_map_init(struct location_map *map)
{
    TRY_ALLOC(map->locations = pages_allocate(cache_size(map), false));
    map->locations[EXTERNAL] = EMPTY_PATH + 1;
    return NULL;
}

void location_map_free(struct location_map *map)
{
    if (map->locations)
        pages_free(map->locations, cache_size(map));
    path_trie_free(&map->stacks);
    map_free(&map->name_by_text);
    vec_free(&map->frames);
    vec_free(&map->latest_frames);
    vec_free(&map->labels);
}

static struct error *name_of(struct location_map *map, code_offset offset,
                             const struct source_frame *source, u32 *name)
{
    struct map_entry *known;
    TRY_ALLOC(known = map_get(&map->name_by_text, (uintptr_t)source->function,
                              map->gcc_names ? (uintptr_t)source->declaration : 0));
    if (!known->value) {
        const char *text = source->function;
        if (map->gcc_names) {
            struct debug_unit unit;
            TRY(debug_info_unit(map->dwarf, map->code->origin + offset, &unit));
            TRY(gcc_names_of_inlined(map->gcc_names, source, unit.producer, &text));
        }
        TRY(name_table_add_canonical(map->names, text, name));
        known->value = (u64)*name + 1;
    }
    *name = (u32)known->value - 1;
    return NULL;
}

static struct error *add_frame(struct location_map *map, code_offset offset,
                               const struct source_frame *source)
{
    const struct binary_function *outermost =
        map->gcc_names && !map->labels.count ? function_at(map->functions, offset) : NULL;
    u32 name = outermost ? outermost->callee_name : 0, frame;
    if (!outermost)
        TRY(name_of(map, offset, source, &name));
    place where = place_at((source->line - source->function_line) & 0xffff, source->discriminator);
    TRY(name_table_add_frame(map->names, name, where, &frame));
    return vec_push(&map->labels, frame);
}

/* Neighbouring rows often differ only in their columns. */
static bool same_frames(const source_stack *a, const source_stack *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        const struct source_frame *left = &a->items[i], *right = &b->items[i];
        if (left->line != right->line || left->discriminator != right->discriminator ||
            left->function != right->function || left->function_line != right->function_line ||
            left->declaration != right->declaration)
            return false;
    }
    return a->count == b->count;
}

static struct error *add_location(struct location_map *map, code_offset offset)
{
    map->labels.count = 0;
    for (size_t i = map->frames.count; i-- > 0;) {
        const struct source_frame *source = &map->frames.items[i];
        if (!source->function || !source->function[0])
            break;
        TRY(add_frame(map, offset, source));
    }
    TRY(path_trie_add(&map->stacks, map->labels.items, map->labels.count, &map->latest));
    source_stack spare = map->latest_frames;
    map->latest_frames = map->frames;
    map->frames = spare;
    return NULL;
}

struct error *location_map_look_up(struct location_map *map, code_offset offset)
{
    u64 address = map->code->origin + offset, end = UINT64_MAX;
    if (map->dwarf)
        TRY(debug_info_frames_until(map->dwarf, address, &map->frames, &end));
    if (map->gcc_names || !same_frames(&map->frames, &map->latest_frames))
        TRY(add_location(map, offset));
    u32 location = map->latest;
    u64 run = MIN(MIN(end - address, (u64)LONGEST_RUN), map->code->size - offset);
    for (u64 i = 0; i < MAX(run, 1); i++)
        map->locations[offset + i] = location + 1;
    return NULL;
}

/* A discriminator is a chain of components from its low end: base, duplication factor, copy. */
static u32 first_component(u32 chain)
{
    if (chain & 1)
        return 0;
    u32 low = (chain >> 1) & 31;
    return chain & 0x40 ? ((chain >> 2) & 0xfe0) | low : low;
}

static u32 later_components(u32 chain)
{
    if (chain & 1)
        return chain >> 1;
    return chain >> (chain & 0x40 ? 14 : 7);
}

static bool probe_has_base(u32 discriminator)
{
    return discriminator & (1U << 28);
}

u32 discriminator_probe_index(u32 discriminator)
{
    return (discriminator >> 3) & (probe_has_base(discriminator) ? 0x1fff : 0xffff);
}

static u32 base_discriminator(u32 discriminator)
{
    if ((discriminator & 7) != 7 || discriminator == 7)
        return first_component(discriminator);
    return probe_has_base(discriminator) ? (discriminator >> 16) & 7
                                         : discriminator_probe_index(discriminator);
}

place location_place(const struct location_map *map, u32 location)
{
    place raw = location_raw_place(map, location);
    if (map->form == DISCRIMINATORS_PLAIN)
        return raw;
    if (map->form == DISCRIMINATORS_IN_FIELDS)
        return place_at(place_offset(raw), place_discriminator(raw) & GCC_BASE_MASK);
    return place_at(place_offset(raw), base_discriminator(place_discriminator(raw)));
}

u32 location_duplication(const struct location_map *map, u32 location)
{
    u32 discriminator = place_discriminator(location_raw_place(map, location));
    u32 factor = 1;
    if (map->form == DISCRIMINATORS_CHAINED)
        factor = first_component(later_components(discriminator));
    else if (map->form == DISCRIMINATORS_IN_FIELDS)
        factor = (discriminator >> GCC_FACTOR_SHIFT) & GCC_FACTOR_MASK;
    return MAX(factor, 1);
}
