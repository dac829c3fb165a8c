#include "space/jit_index.h"

#include "code/jit_module.h"

/* So many functions of one name at one address are taken as proof that there is no other. */
enum { MOST_RIVALS = 256 };

struct span_set {
    VEC(struct jit_span) spans; /* by `earliest` */
    struct timeline timeline;
};

struct jit_index {
    struct span_set dumps, maps;
    VEC(struct module *) modules;
    struct arena arena;
};

static struct address_range range_of(u64 address, u64 size)
{
    return (struct address_range){address, address + MIN(size, UINT64_MAX - address)};
}

static struct error *add_dump(struct jit_index *index, const struct space *space,
                              const struct jit_source *source)
{
    const struct jitdump *dump = source->dump;
    struct module **modules;
    TRY_ALLOC(modules = arena_array(&index->arena, dump->functions.count, sizeof(struct module *)));
    /* A recorder that polls /proc notices a fork or an exec late. So the address space in which a
     * dump first shows up has all of its earlier records too. */
    bool is_first_owner = source->marker && source->marker->moment >= space->start &&
                          source->marker->moment < space->end;
    u64 since = is_first_owner ? 0 : space->start;
    vec_for_each (event, &dump->events) {
        struct jit_span span = {.latest = UINT64_MAX, .source = source};
        if (source->has_usable_times) {
            if (event->time < since || event->time >= space->end)
                continue;
            span.earliest = span.latest = event->time;
            span.range = range_of(event->kind == JITDUMP_MOVE ? event->old_address : event->address,
                                  event->size);
            if (event->kind != JITDUMP_LOAD)
                TRY(vec_push(&index->dumps.spans, span));
        }
        if (event->kind == JITDUMP_UNLOAD)
            continue;
        span.range = range_of(event->address, event->size);
        span.function = &dump->functions.items[event->function];
        span.module = &modules[event->function];
        span.is_move = event->kind == JITDUMP_MOVE;
        TRY(vec_push(&index->dumps.spans, span));
    }
    return NULL;
}

static size_t count_lines(struct bytes text, u64 from, u64 to)
{
    size_t count = 0;
    for (u64 at = from; at < MIN(to, text.size); at++)
        count += text.data[at] == '\n';
    return count;
}

/* A map that grew by parts of lines was buffered, so its growth says nothing about time. */
static bool has_usable_growth(const struct jit_source *source)
{
    struct perf_map_growth step;
    for (struct cursor steps = cursor_over(source->growth, 0); cursor_left(&steps);) {
        cursor_read(&steps, &step, sizeof step);
        if (step.size && step.size <= source->bytes.size &&
            source->bytes.data[step.size - 1] != '\n')
            return false;
    }
    return source->growth.size &&
           count_lines(source->bytes, 0, UINT64_MAX) == source->map.entries.count;
}

static struct error *add_map(struct jit_index *index, const struct jit_source *source)
{
    struct cursor steps = cursor_over(source->growth, 0);
    struct perf_map_growth step = {.latest = UINT64_MAX};
    size_t line = 0, lines_by_step = has_usable_growth(source) ? 0 : SIZE_MAX;
    vec_for_each (entry, &source->map.entries) {
        while (lines_by_step <= line && cursor_left(&steps)) {
            u64 counted = step.size;
            cursor_read(&steps, &step, sizeof step);
            lines_by_step += count_lines(source->bytes, counted, step.size);
        }
        line++;
        struct mapped_function {
            struct jitdump_function function;
            struct module *module;
        } * mapped;
        TRY_ALLOC(mapped = arena_alloc(&index->arena, sizeof *mapped));
        mapped->function = (struct jitdump_function){.name = entry->name, .size = entry->size};
        TRY(vec_push(&index->maps.spans,
                     (struct jit_span){range_of(entry->address, entry->size), step.earliest,
                                       step.latest, &mapped->function, source, &mapped->module,
                                       .is_move = false}));
    }
    return NULL;
}

static int compare_positions(const void *a, const void *b, void *spans)
{
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    const struct jit_span *all = spans;
    int by_time = COMPARE(all[left].earliest, all[right].earliest);
    return by_time ? by_time : COMPARE(left, right);
}

/* Stable, and free for the usual single source. */
static struct error *sort_by_time(struct span_set *set)
{
    bool is_sorted = true;
    for (size_t i = 1; i < set->spans.count; i++)
        is_sorted &= set->spans.items[i - 1].earliest <= set->spans.items[i].earliest;
    if (is_sorted)
        return NULL;
    AUTO_VEC u32_vec order = {0};
    AUTO_VEC __typeof__(set->spans) unsorted = set->spans;
    memset(&set->spans, 0, sizeof set->spans);
    for (u32 i = 0; i < unsorted.count; i++)
        TRY(vec_push(&order, i));
    vec_sort_with(&order, compare_positions, unsorted.items);
    vec_for_each (position, &order)
        TRY(vec_push(&set->spans, unsorted.items[*position]));
    return NULL;
}

/* Two dumps may describe one function: lli writes its own, with no unwind data or inline frames,
 * just after --gdb-jit has seen the code. The later load must not hide the better one. */
static struct error *keep_better_descriptions(struct span_set *set)
{
    SCOPED(map_free) struct map latest = {0};
    vec_for_each (span, &set->spans) {
        if (!span->function)
            continue;
        const struct jit_span *earlier =
            map_find_pointer(&latest, span->range.start, span->range.end);
        TRY(map_set(&latest, span->range.start, span->range.end, (uintptr_t)span));
        if (!earlier || earlier->source == span->source || span->function->unwind_record ||
            earlier->source->dump->header.producer != JITDUMP_BY_PERFLOOM ||
            !same_text(earlier->function->name, span->function->name))
            continue;
        span->function = earlier->function;
        span->source = earlier->source;
        span->module = earlier->module;
    }
    return NULL;
}

static struct error *seal(struct span_set *set, bool has_several_dumps)
{
    TRY(sort_by_time(set));
    if (has_several_dumps)
        TRY(keep_better_descriptions(set));
    return timeline_build(&set->timeline, set->spans.items, set->spans.count,
                          sizeof *set->spans.items);
}

struct error *jit_index_build(const struct space *space, const jit_source_vec *sources,
                              struct jit_index **index)
{
    TRY_ALLOC(*index = calloc(1, sizeof **index));
    size_t dump_count = 0;
    vec_for_each (source, sources) {
        dump_count += (*source)->dump != NULL;
        if ((*source)->dump)
            TRY(add_dump(*index, space, *source));
        else if ((*source)->is_map)
            TRY(add_map(*index, *source));
    }
    TRY(seal(&(*index)->dumps, dump_count > 1));
    return seal(&(*index)->maps, false);
}

void jit_index_free(struct jit_index *index)
{
    if (!index)
        return;
    vec_for_each (module, &index->modules)
        module_close(*module);
    vec_free(&index->modules);
    vec_free(&index->dumps.spans);
    vec_free(&index->maps.spans);
    timeline_free(&index->dumps.timeline);
    timeline_free(&index->maps.timeline);
    arena_free(&index->arena);
    free(index);
}

/* Whether a span that may not have begun yet hides a function of another name. */
static bool has_rival(const struct span_set *set, u32 number, u64 address, u64 moment,
                      struct validity *validity)
{
    const struct jit_span *span = &set->spans.items[number];
    const char *name = span->function->name;
    for (int rivals = 0; rivals < MOST_RIVALS; rivals++) {
        validity_narrow(validity, moment, span->latest);
        if (span->latest <= moment)
            return false;
        number = timeline_find(&set->timeline, address, number).before;
        if (number == TIMELINE_NONE)
            return false;
        span = &set->spans.items[number];
        if (span->function && !same_text(span->function->name, name))
            return true;
    }
    return false;
}

static struct jit_match find_in(const struct span_set *set, u64 address, u64 moment,
                                struct validity *validity)
{
    const struct jit_span *spans = set->spans.items;
    u32 past = (u32)count_up_to(spans, set->spans.count, earliest, moment);
    struct timeline_neighbours found = timeline_find(&set->timeline, address, past);
    if (found.next != TIMELINE_NONE)
        validity_narrow(validity, moment, spans[found.next].earliest);
    if (found.before == TIMELINE_NONE) {
        if (found.next == TIMELINE_NONE || !spans[found.next].function)
            return (struct jit_match){0};
        return (struct jit_match){.span = &spans[found.next], .is_early = true};
    }
    const struct jit_span *span = &spans[found.before];
    validity_narrow(validity, moment, span->earliest);
    if (!span->function)
        return (struct jit_match){.was_unloaded = true};
    return (struct jit_match){
        .span = span, .is_ambiguous = has_rival(set, found.before, address, moment, validity)};
}

struct jit_match jit_index_find(const struct jit_index *index, u64 address, u64 moment,
                                struct validity *validity)
{
    struct jit_match dumped = find_in(&index->dumps, address, moment, validity);
    if (dumped.was_unloaded || (dumped.span && !dumped.is_early))
        return dumped;
    struct jit_match mapped = find_in(&index->maps, address, moment, validity);
    bool dump_is_better =
        dumped.span && (!mapped.span || mapped.is_early || mapped.is_ambiguous ||
                        same_text(dumped.span->function->name, mapped.span->function->name));
    return dump_is_better ? dumped : mapped;
}

struct module *jit_index_module(struct jit_index *index, const struct jit_span *span)
{
    if (!*span->module && !error_discard(vec_reserve(&index->modules, 1))) {
        *span->module =
            jit_module_open(&index->arena, span->source->path, span->source->dump, span->function);
        index->modules.items[index->modules.count++] = *span->module;
    }
    return *span->module;
}
