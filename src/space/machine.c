#include "space/machine.h"

#include "code/demangle.h"
#include "code/elf_module.h"
#include "code/kernel_module.h"
#include "formats/mapping_name.h"

enum { FIRST_CACHE_SIZE = 4096, QUICK_GROWTH_LIMIT = 1 << 16 };
#define UPPER_HALF UINT64_C(0xffff000000000000)

static const char unknown_name[] = "[unknown]", jit_name[] = "[jit]";

/* `size` is a power of two. */
static void set_cache(struct machine *machine, struct cached_place *cache, size_t size)
{
    machine->cache = cache;
    machine->cache_mask = size - 1;
    machine->cache_shift = (unsigned)__builtin_clzll(size - 1);
}

struct error *machine_open(const struct perf_file *file, const struct search_paths *paths,
                           struct machine **machine)
{
    OWNED(machine) opened = malloc(sizeof *opened);
    TRY_ALLOC(opened);
    *opened = (struct machine){
        .file = file,
        .binaries = {.file = file, .paths = paths, .processes = &opened->processes},
        .jit_sources = {.file = file, .paths = paths, .processes = &opened->processes},
    };
    set_cache(opened, calloc(FIRST_CACHE_SIZE, sizeof *opened->cache), FIRST_CACHE_SIZE);
    TRY_ALLOC(opened->cache);
    TRY(processes_read(&opened->processes, file));
    *machine = TAKE(opened);
    return NULL;
}

void machine_close(struct machine *machine)
{
    if (!machine)
        return;
    vec_for_each (space, &machine->processes.spaces)
        jit_index_free((*space)->jit);
    jit_sources_free(&machine->jit_sources);
    binaries_free(&machine->binaries);
    processes_free(&machine->processes);
    map_free(&machine->places);
    map_free(&machine->demangled);
    free(machine->cache);
    arena_free(&machine->arena);
    free(machine);
}

void machine_release_memory(struct machine *machine)
{
    jit_sources_release_memory(&machine->jit_sources);
    binaries_release_memory(&machine->binaries);
    struct cached_place *empty = calloc(FIRST_CACHE_SIZE, sizeof *empty);
    if (!empty)
        return;
    free(machine->cache);
    set_cache(machine, empty, FIRST_CACHE_SIZE);
    machine->cache_count = 0;
}

static struct error *resolve_in_kernel(struct machine *machine, u64 address, u64 moment,
                                       struct resolution *found)
{
    struct mapping *mapping =
        space_mapping(machine->processes.kernel, address, moment, &found->validity);
    found->mapping = mapping;
    found->place.address = address;
    TRY(binaries_kernel(&machine->binaries, &found->place.module));
    if (!mapping || starts_with(mapping->path, KERNEL_MAPPING_NAME))
        return NULL;
    if (!mapping->module)
        TRY_ALLOC(mapping->module =
                      kernel_module_part(&machine->arena, found->place.module, mapping->path));
    found->place.module = mapping->module;
    return NULL;
}

static struct error *resolve_in_file(struct machine *machine, u32 pid, struct mapping *mapping,
                                     u64 address, struct place *place)
{
    TRY(binaries_find(&machine->binaries, pid, mapping, &place->module));
    /* Old kernels give the vdso a meaningless offset. */
    u64 offset = place->module->kind == MODULE_VDSO ? 0 : mapping->file_offset;
    place->address = address - mapping->range.start + offset;
    const struct elf_file *file = elf_module_file(place->module);
    if (file && !elf_file_address_of(file, place->address, &place->address))
        return binaries_stand_in(&machine->binaries, MODULE_FILE, mapping->path, GAP_NO_SYMBOL,
                                 &place->module);
    return NULL;
}

/* The one that made the lasting mappings, which a forked child only inherits. */
static const struct space *first_ancestor(const struct space *space)
{
    while (space->forked_from)
        space = space->forked_from;
    return space;
}

/* A program may move its own code to huge pages, which are anonymous. That shows only for a file
 * that is never unloaded, since a JIT could get the addresses of any other. */
static struct error *resolve_in_moved_text(struct machine *machine, const struct space *space,
                                           u64 address, struct place *place)
{
    space = first_ancestor(space);
    vec_for_each (position, &space->lasting) {
        struct mapping *text = &space->mappings.items[*position];
        struct place start;
        if (MAX(address, text->range.start) - MIN(address, text->range.start) > UINT32_MAX)
            continue;
        TRY(resolve_in_file(machine, space->pid, text, text->range.start, &start));
        const struct elf_file *file = elf_module_file(start.module);
        u64 linked = start.address + (address - text->range.start);
        for (size_t i = 0; file && i < file->segments.count; i++) {
            const struct elf_segment *segment = &file->segments.items[i];
            if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
                linked - segment->address < segment->file_size)
                *place = (struct place){start.module, linked};
        }
    }
    return NULL;
}

struct jit_answer {
    struct jit_match match;
    struct jit_index *index;
    enum name_gap gap;
};

static void note_sources(const jit_source_vec *sources, enum name_gap *gap)
{
    vec_for_each (source, sources) {
        if (!(*source)->dump && !(*source)->is_map)
            *gap = GAP_JIT_FILE_MISSING;
        else if ((*source)->has_lost_earlier)
            *gap = GAP_JIT_OVERWRITTEN;
        else if (*gap == GAP_JIT_SILENT)
            *gap = GAP_JIT_UNDESCRIBED;
    }
}

/* A forked child also has what its parent had compiled by then. */
static struct error *ask_jits(struct machine *machine, struct space *space, u64 address, u64 moment,
                              struct validity *validity, struct jit_answer *answer)
{
    struct validity inherited = {0};
    *answer = (struct jit_answer){.gap = GAP_JIT_SILENT};
    for (; space; moment = space->start, space = space->forked_from, validity = &inherited) {
        const jit_source_vec *sources;
        TRY(jit_sources_of(&machine->jit_sources, space->pid, &sources));
        note_sources(sources, &answer->gap);
        if (!sources->count)
            continue;
        if (!space->jit)
            TRY(jit_index_build(space, sources, &space->jit));
        struct jit_match match = jit_index_find(space->jit, address, moment, validity);
        bool is_settled = match.was_unloaded || (match.span && !match.is_early);
        /* A map that is written at exit is all early, the parent's too. */
        bool may_be_early = validity != &inherited || (match.span && match.span->source->is_map);
        if (is_settled || (match.span && may_be_early && !answer->match.span)) {
            answer->match = match;
            answer->index = space->jit;
        }
        if (is_settled)
            break;
    }
    return NULL;
}

/* Inside a binary, only a dump's record that is newer than the mapping counts. */
static bool replaces_binary(const struct jit_match *match, const struct mapping *mapping)
{
    return match->span && match->span->source->has_usable_times && !match->is_early &&
           !match->certainty && match->span->earliest >= mapping->moment;
}

/* V8 describes the built-in code in its own file, which distributions strip, and runs that code
 * from a second mapping. The file is never unloaded, so its addresses can have meant nothing else.
 */
static struct error *resolve_in_stripped_runtime(struct machine *machine, struct space *space,
                                                 u64 address, u64 moment,
                                                 const struct jit_answer *at_address,
                                                 struct resolution *found)
{
    const struct space *first = first_ancestor(space);
    u64 offset = found->mapping->file_offset + (address - found->mapping->range.start);
    vec_for_each (position, &first->lasting) {
        const struct mapping *text = &first->mappings.items[*position];
        if (text->path != found->mapping->path ||
            offset - text->file_offset >= text->range.end - text->range.start)
            continue;
        u64 described = text->range.start + (offset - text->file_offset);
        struct jit_answer answer = *at_address;
        struct symbol own;
        if (described != address)
            TRY(ask_jits(machine, space, described, moment, &found->validity, &answer));
        if (!answer.match.span || answer.match.certainty == JIT_RULED_OUT)
            return NULL;
        TRY(module_symbol(found->place.module, found->place.address, &own));
        if (own.name)
            return NULL;
        found->jit = answer.match;
        found->place.address = described - answer.match.span->range.start;
        TRY_ALLOC(found->place.module = jit_index_module(answer.index, answer.match));
    }
    return NULL;
}

struct error *machine_resolve(struct machine *machine, struct space *space, u64 address, u64 moment,
                              struct resolution *resolution)
{
    *resolution = (struct resolution){.validity = {0, UINT64_MAX}};
    struct place *place = &resolution->place;
    struct mapping *mapping = space_mapping(space, address, moment, &resolution->validity);
    resolution->mapping = mapping;
    if (space == machine->processes.kernel || (!mapping && address >= UPPER_HALF))
        return resolve_in_kernel(machine, address, moment, resolution);

    bool is_file = mapping && !mapping_is_anonymous(mapping->path);
    bool may_be_file = is_file || (mapping && mapping->build_id.size);
    if (may_be_file)
        TRY(resolve_in_file(machine, space->pid, mapping, address, place));
    else if (mapping)
        TRY(resolve_in_moved_text(machine, space, address, place));
    bool is_binary = place->module && place->module->operations;
    struct jit_answer answer;
    TRY(ask_jits(machine, space, address, moment, &resolution->validity, &answer));
    if (is_binary && !replaces_binary(&answer.match, mapping))
        return space->runtime && is_file ? resolve_in_stripped_runtime(machine, space, address,
                                                                       moment, &answer, resolution)
                                         : NULL;

    const struct jit_span *span = answer.match.span;
    resolution->jit = answer.match;
    if (span && answer.match.certainty != JIT_RULED_OUT) {
        place->address = address - span->range.start;
        TRY_ALLOC(place->module = jit_index_module(answer.index, answer.match));
        return NULL;
    }
    if (is_file && !span && space->runtime &&
        runtime_pattern_matches(space->runtime->precompiled, mapping->path))
        return binaries_stand_in(&machine->binaries, MODULE_FILE, mapping->path, GAP_PRECOMPILED,
                                 &place->module);
    if (is_file && !span)
        return NULL;
    place->address = address;
    if (!mapping && !span)
        return binaries_stand_in(&machine->binaries, MODULE_UNKNOWN, unknown_name, GAP_UNMAPPED,
                                 &place->module);
    return binaries_stand_in(&machine->binaries, MODULE_JIT, jit_name,
                             span ? answer.match.gap : answer.gap, &place->module);
}

struct error *machine_resolve_operand(struct machine *machine, struct space *space, u64 address,
                                      u64 moment, u64 *operand, struct place *place)
{
    struct resolution own, found;
    TRY(machine_resolve(machine, space, address, moment, &own));
    *place = (struct place){own.place.module, *operand};
    if (module_has_link_addresses(own.place.module))
        return NULL;
    /* The bytes that a dump holds are those from before any move. */
    const struct jit_span *span = own.jit.span;
    bool has_moved = span && span->is_move;
    *operand += has_moved ? span->function->address : address - own.place.address;
    TRY(machine_resolve(machine, space, *operand, has_moved ? span->earliest - 1 : moment, &found));
    *place = found.place;
    return NULL;
}

struct error *machine_place_id(struct machine *machine, struct place place, u32 *id)
{
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&machine->places, (uintptr_t)place.module, place.address));
    *id = (u32)(entry - machine->places.entries.items);
    return NULL;
}

static struct cached_place *cache_slot(const struct machine *machine, u32 space_number, u64 address)
{
    for (size_t slot = machine_cache_hash(machine, space_number, address);; slot++) {
        struct cached_place *cached = &machine->cache[slot & machine->cache_mask];
        if (!cached->space_number ||
            (cached->address == address && cached->space_number == space_number))
            return cached;
    }
}

static struct error *grow_cache(struct machine *machine)
{
    size_t size = machine->cache_mask + 1;
    size_t growth = size < QUICK_GROWTH_LIMIT ? 8 : 2;
    struct cached_place *larger = table_alloc(size * growth, sizeof *larger);
    TRY_ALLOC(larger);
    AUTO_FREE struct cached_place *old = machine->cache;
    set_cache(machine, larger, size * growth);
    for (size_t i = 0; i < size; i++)
        if (old[i].space_number)
            *cache_slot(machine, old[i].space_number, old[i].address) = old[i];
    return NULL;
}

struct error *machine_locate_slowly(struct machine *machine, struct space *space, u64 address,
                                    u64 moment, u32 *place)
{
    struct cached_place *cached = cache_slot(machine, space->index + 1, address);
    if (LIKELY(moment >= cached->validity.from && moment < cached->validity.until)) {
        *place = cached->place;
        return NULL;
    }
    struct resolution resolution;
    TRY(machine_resolve(machine, space, address, moment, &resolution));
    TRY(machine_place_id(machine, resolution.place, place));
    machine->cache_count += !cached->space_number;
    *cached = (struct cached_place){address, resolution.validity, space->index + 1, *place};
    return machine->cache_count * 4 > machine->cache_mask * 3 ? grow_cache(machine) : NULL;
}

static struct error *demangle_name(struct machine *machine, const char **name)
{
    if (!*name || **name != '_')
        return NULL;
    struct map_entry *known;
    TRY_ALLOC(known = map_get(&machine->demangled, (uintptr_t)*name, 0));
    if (!known->value)
        TRY_ALLOC(known->value = (uintptr_t)demangle(*name, false, &machine->arena));
    *name = (const char *)(uintptr_t)known->value;
    return NULL;
}

struct error *machine_symbol(struct machine *machine, struct place place, struct symbol *symbol)
{
    TRY(module_symbol(place.module, place.address, symbol));
    return demangle_name(machine, &symbol->name);
}

struct error *machine_frames(struct machine *machine, struct place place, source_stack *stack)
{
    struct symbol symbol;
    TRY(module_symbol(place.module, place.address, &symbol));
    TRY(module_frames(place.module, place.address, stack));
    TRY(vec_extend_to(stack, 1));
    if (symbol.name)
        vec_last(stack)->function = symbol.name;
    vec_for_each (frame, stack) {
        TRY(demangle_name(machine, &frame->function));
        /* libiberty gives up on names of over 1,024 bytes, and on some of C++20. */
        if (frame != vec_last(stack) && frame->plain_name && starts_with(frame->function, "_Z"))
            frame->function = frame->plain_name;
    }
    return NULL;
}
