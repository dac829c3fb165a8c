#include "pgo/check/profile_match.h"

/* Stands for the callee of an indirect call. */
enum { ANY_CALLEE = 0 };

struct bolt_target {
    const struct profiled_binary *binary;
    const struct symbol_function *function;
};

/* What the binaries hold of the profile's functions, by GUID. */
struct code_index {
    const struct line_weights *weights;
    const struct name_table *names;
    struct map functions; /* with a checksum, or an index of `bolt_targets` */
    struct map lines;     /* (function, line offset) */
    struct map calls;     /* (call_pair(), line offset) */
    struct map moved;     /* a function: its first line offset that has moved */
    VEC(struct bolt_target) bolt_targets;
};

static void code_index_free(struct code_index *index)
{
    map_free(&index->functions);
    map_free(&index->lines);
    map_free(&index->calls);
    map_free(&index->moved);
    vec_free(&index->bolt_targets);
}

static struct error *add_call(struct code_index *index, const struct location_map *locations,
                              u32 location, u64 callee)
{
    u64 caller = name_guid(index->names, location_function(locations, location));
    if (!line_weights_function(index->weights, caller))
        return NULL;
    return map_set(&index->calls, call_pair(caller, callee),
                   place_offset(location_raw_place(locations, location)), 0);
}

static struct error *add_instruction(struct code_index *index, struct profiled_binary *binary,
                                     code_offset offset)
{
    u32 location;
    TRY(location_at(&binary->locations, offset, &location));
    enum instruction_flow flow = instruction_flow(&binary->code, offset);
    if (location == EMPTY_PATH || flow == FLOW_PLAIN || flow == FLOW_RETURN)
        return NULL;
    bool is_direct;
    code_offset target = direct_target(&binary->code, offset, &is_direct);
    const struct binary_function *callee = function_entered_at(&binary->functions, target);
    if (is_direct && !callee)
        return NULL;
    return add_call(index, &binary->locations, location,
                    is_direct ? name_guid(index->names, callee->callee_name) : ANY_CALLEE);
}

static struct error *add_line(struct code_index *index, u64 function, u32 line)
{
    if (!line_weights_function(index->weights, function))
        return NULL;
    TRY_ALLOC(map_get(&index->functions, function, 0));
    return map_set(&index->lines, function, line, 0);
}

static struct error *index_lines(struct code_index *index, struct profiled_binary *binary)
{
    const struct location_map *locations = &binary->locations;
    vec_for_each (range, &binary->functions.ranges) {
        warnings_progress(binary->warnings, "matching",
                          (u64)(range - binary->functions.ranges.items),
                          binary->functions.ranges.count);
        for_each_instruction (offset, &binary->code, range)
            TRY(add_instruction(index, binary, offset));
    }
    for (u32 location = EMPTY_PATH + 1; location < path_trie_size(&locations->stacks); location++) {
        u64 function = name_guid(index->names, location_function(locations, location));
        u32 caller = path_parent(&locations->stacks, location);
        if (caller != EMPTY_PATH)
            TRY(add_call(index, locations, caller, function));
        u32 line = place_offset(location_raw_place(locations, location));
        TRY(add_line(index, function, line));
        if (!locations->gcc_names)
            continue;
        AUTO_FREE char *name = NULL;
        TRY_ALLOC(name = strdup(name_text(index->names, location_function(locations, location))));
        if (gcc_name_make_base_variant(name))
            TRY(add_line(index, guid_of_text(name, strlen(name)), line));
    }
    return NULL;
}

/* Most lines of a function hold code, so after an edit most offsets still hit one. Calls tell:
 * where the profile has one that the binary has on another line, the lines have moved from there
 * on. */
static struct error *find_moved_calls(struct code_index *index)
{
    const struct map *profiled = &index->weights->calls;
    SCOPED(map_free) struct map elsewhere = {0};
    vec_for_each (call, &index->calls.entries)
        if (!map_find(profiled, call->key1, call->key2))
            TRY_ALLOC(map_get(&elsewhere, call->key1, 0));
    vec_for_each (call, &profiled->entries) {
        if (!map_find(&elsewhere, call->key1, 0) ||
            map_find(&index->calls, call->key1, call->key2) ||
            map_find(&index->calls, call_pair(call->value, ANY_CALLEE), call->key2))
            continue;
        const struct map_entry *known = map_find(&index->moved, call->value, 0);
        if (!known || call->key2 < known->value)
            TRY(map_set(&index->moved, call->value, 0, call->key2));
    }
    return NULL;
}

static struct error *index_probes(struct code_index *index, const struct profiled_binary *binary)
{
    vec_for_each (description, &binary->probes.descriptions) {
        const struct weighed_function *profiled =
            line_weights_function(index->weights, description->guid);
        /* Static functions can share a GUID, and then one of them has to fit. */
        if (profiled && (profiled->checksum == description->checksum ||
                         !map_find(&index->functions, description->guid, 0)))
            TRY(map_set(&index->functions, description->guid, 0, description->checksum));
    }
    return NULL;
}

static struct error *index_symbols(struct code_index *index, const struct profiled_binary *binary)
{
    AUTO_OUTPUT struct output name = {0};
    vec_for_each (function, &binary->symbol_functions.all) {
        for (int with_file = 0; with_file <= (function->file != NULL); with_file++) {
            name.buffer.count = 0;
            symbol_function_write_bolt_name(function, with_file, &name);
            TRY(output_check(&name));
            TRY(map_set(&index->functions,
                        guid_of_text((const char *)name.buffer.items, name.buffer.count), 0,
                        index->bolt_targets.count));
        }
        TRY(vec_push(&index->bolt_targets, (struct bolt_target){binary, function}));
    }
    return NULL;
}

static bool has_edge(const struct bolt_target *target, place edge, struct bolt_headings headings)
{
    const struct instruction_map *code = &target->binary->code;
    u32 size = target->function->end - target->function->start;
    code_offset from = target->function->start + place_offset(edge);
    code_offset to = target->function->start + place_discriminator(edge);
    if (place_offset(edge) >= size || !instruction_length(code, from))
        return false;
    if (place_discriminator(edge) == BOLT_ELSEWHERE)
        return headings.is_translated || headings.lacks_branches ||
               instruction_flow(code, from) > FLOW_PLAIN;
    if (place_discriminator(edge) >= size || !instruction_length(code, to))
        return false;
    return headings.is_translated || can_branch(code, from, to) ||
           instruction_after(code, from) == to;
}

static bool has_line(const struct code_index *index, u64 function, place where)
{
    const struct map_entry *moved = map_find(&index->moved, function, 0);
    return map_find(&index->lines, function, place_offset(where)) &&
           (!moved || place_offset(where) < moved->value);
}

static void add_mismatch(struct mismatch *mismatch, const struct weighed_function *function,
                         u64 weight)
{
    mismatch->weight += (double)weight;
    if (weight > mismatch->heaviest) {
        mismatch->heaviest = weight;
        mismatch->name = function->name;
    }
}

struct error *profile_match(const struct sample_profile *profile,
                            const struct profile_origin *origin, const struct line_weights *weights,
                            struct binary_list binaries, struct profile_match *match)
{
    SCOPED(code_index_free) struct code_index index = {weights, .names = profile->names};
    for (struct profiled_binary *binary = binaries.items; binary < binaries.items + binaries.count;
         binary++) {
        if (origin->format == FORMAT_BOLT)
            TRY(index_symbols(&index, binary));
        else
            TRY(binary->probe_file ? index_probes(&index, binary) : index_lines(&index, binary));
    }
    TRY(find_moved_calls(&index));

    *match = (struct profile_match){0};
    SCOPED(map_free) struct map unmatched = {0};
    vec_for_each (entry, &weights->places.entries) {
        const struct map_entry *found = map_find(&index.functions, entry->key1, 0);
        bool fits = false;
        if (found && origin->format == FORMAT_BOLT)
            fits = has_edge(&index.bolt_targets.items[found->value], entry->key2, origin->bolt);
        else if (found && profile->has_probes)
            fits = found->value == line_weights_function(weights, entry->key1)->checksum;
        else if (found)
            fits = has_line(&index, entry->key1, entry->key2);
        if (!fits)
            TRY(map_add(&unmatched, entry->key1, found != NULL, entry->value));
    }
    vec_for_each (entry, &unmatched.entries)
        add_mismatch(entry->key2 ? &match->moved : &match->missing,
                     line_weights_function(weights, entry->key1), entry->value);
    return NULL;
}
