#include "report/profile/exact_samples.h"

struct exact_pass {
    const struct exact_places *places;
    struct stack_walker *walker;
    const struct exact_visitor *visitor;
    bool wants_stacks;
    struct map sums;
};

static void exact_pass_free(struct exact_pass *pass)
{
    map_free(&pass->sums);
}

static struct error *push_frame(struct exact_pass *pass, exact_point point)
{
    struct stack_frame frame = {.address = exact_address_of(&pass->places->counts, point)};
    TRY(exact_places_locate(pass->places, point, &frame.place));
    return vec_push(&pass->walker->frames, frame);
}

/* `source` may be 0. */
static struct error *emit(struct exact_pass *pass, u32 event, exact_point point, exact_point source,
                          u32 context, u64 count)
{
    const struct exact_counts *counts = &pass->places->counts;
    const struct exact_region *region = exact_region_of(counts, point);
    struct stack_walker *walker = pass->walker;
    walker->frames.count = 0;
    TRY(push_frame(pass, point));
    if (source && pass->wants_stacks)
        TRY(push_frame(pass, source));
    for (; context && pass->wants_stacks; context = counts->contexts.items[context - 1].parent)
        TRY(push_frame(pass, counts->contexts.items[context - 1].call));
    struct space *space;
    TRY(machine_space(walker->machine, region->pid, region->moment, &space));
    walker->space = space;
    walker->end = STACK_NOT_UNWOUND;
    struct perf_sample sample = {
        .event = walker->machine->file->events.items[event],
        .origin = {region->pid, region->pid, PERF_NO_ID, .time = region->moment},
        .cpumode = PERF_RECORD_MISC_USER,
        .ip = exact_address_of(counts, point),
        .period = count};
    return pass->visitor->sample(pass->visitor->context, &sample, region->moment);
}

static struct error *visit_instructions(struct exact_pass *pass)
{
    const struct exact_counts *counts = &pass->places->counts;
    vec_for_each (range, &counts->ranges) {
        TRY(exact_places_spread(pass->places, range, &pass->sums));
        if (range < vec_last(&counts->ranges) && range[1].context == range->context)
            continue;
        vec_for_each (sum, &pass->sums.entries)
            TRY(emit(pass, EXACT_INSTRUCTIONS, sum->key1, 0, range->context, sum->value));
        map_free(&pass->sums);
    }
    return NULL;
}

static struct error *place_at(const struct exact_pass *pass, exact_point point, struct place *place)
{
    u32 id;
    TRY(exact_places_locate(pass->places, point, &id));
    *place = machine_place(pass->places->machine, id);
    return NULL;
}

/* A tail call, or the jump of a stub. */
static struct error *enters_function(const struct exact_pass *pass,
                                     const struct exact_branch *branch, struct place to,
                                     bool *enters)
{
    struct place from;
    struct symbol symbol;
    TRY(place_at(pass, branch->from, &from));
    TRY(module_symbol(to.module, to.address, &symbol));
    *enters = symbol.size && symbol.start == to.address &&
              (from.module != to.module || from.address - symbol.start >= symbol.size) &&
              !(symbol.name && strstr(symbol.name, ".cold"));
    return NULL;
}

static bool is_generated(struct place place)
{
    return place.module->kind != MODULE_FILE && place.module->kind != MODULE_VDSO;
}

/* A branch only knows the address that it led to, where a JIT may have had several functions in
 * turn. So their calls are counted where they arrived. */
static struct error *visit_calls(struct exact_pass *pass)
{
    const struct exact_counts *counts = &pass->places->counts;
    struct map *entries = &pass->sums;
    struct place place;
    vec_for_each (branch, &counts->branches) {
        bool enters = branch->kind == EXACT_CALL;
        if (!branch->to)
            continue;
        TRY(place_at(pass, branch->to, &place));
        if (!enters)
            TRY(enters_function(pass, branch, place, &enters));
        if (enters && is_generated(place))
            TRY_ALLOC(map_get(entries, exact_region_of(counts, branch->to)->pid,
                              exact_address_of(counts, branch->to)));
        else if (enters)
            TRY(emit(pass, EXACT_CALLS, branch->to, branch->from, branch->context, branch->count));
    }
    vec_for_each (range, &counts->ranges) {
        if (!map_find(entries, exact_region_of(counts, range->start)->pid,
                      exact_address_of(counts, range->start)))
            continue;
        TRY(emit(pass, EXACT_CALLS, range->start, 0, range->context, range->count));
    }
    return NULL;
}

struct error *exact_samples_visit(const struct exact_places *places, struct stack_walker *walker,
                                  bool wants_stacks, const struct exact_visitor *visitor)
{
    SCOPED(exact_pass_free)
    struct exact_pass pass = {places, walker, visitor, .wants_stacks = wants_stacks};
    TRY(visit_instructions(&pass));
    return visit_calls(&pass);
}

struct error *exact_samples_visit_branches(const struct exact_places *places,
                                           struct stack_walker *walker,
                                           const struct exact_visitor *visitor)
{
    struct exact_pass pass = {places, walker, visitor, .wants_stacks = true};
    vec_for_each (branch, &places->counts.branches)
        if (branch->to)
            TRY(emit(&pass, EXACT_INSTRUCTIONS, branch->to, branch->from, 0, branch->count));
    return NULL;
}
