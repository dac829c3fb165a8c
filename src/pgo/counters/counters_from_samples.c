#include "pgo/counters/counters_from_samples.h"

struct sample_conversion {
    struct counters *counters;
    struct profiled_binary *binary;
    struct sample_counts *counts;

    u32_vec calls, caller_frames, frames;
    bool callers_are_known;
    u32_vec frame_by_location; /* with the base discriminator, plus one */
    struct map context_by_site;
};

static void conversion_free(struct sample_conversion *conversion)
{
    vec_free(&conversion->calls);
    vec_free(&conversion->caller_frames);
    vec_free(&conversion->frames);
    vec_free(&conversion->frame_by_location);
    map_free(&conversion->context_by_site);
}

static struct error *add_counter(struct sample_conversion *conversion, struct counter counter)
{
    return vec_push(&conversion->counters->all, counter);
}

/* A probe marks the start of a block, so a sample anywhere in the block has to count for it. */
static struct counter block_around(const struct instruction_map *code, code_offset offset)
{
    struct counter block = {.from = offset, .to = offset};
    for (code_offset before; (before = instruction_before(code, block.from)) != EXTERNAL &&
                             (instruction_flow(code, before) == FLOW_PLAIN ||
                              instruction_flow(code, before) == FLOW_CALL);)
        block.from = before;
    return block;
}

static struct error *add_addresses(struct sample_conversion *conversion,
                                   const struct tally *addresses)
{
    const struct profiled_binary *binary = conversion->binary;
    tally_for_each (slot, addresses) {
        code_offset offset = tally_slot_key(slot).from;
        struct counter range = binary->probe_file ? block_around(&binary->code, offset)
                                                  : (struct counter){.from = offset, .to = offset};
        range.count = slot->sum;
        TRY(add_counter(conversion, range));
    }
    return NULL;
}

static void warn_of_range(const struct profiled_binary *binary, code_offset start, code_offset end)
{
    if (binary->settings->show_detailed_warnings)
        warnings_add(binary->warnings,
                     "%s: control cannot run straight from 0x%" PRIx64 " to 0x%" PRIx64,
                     binary->path, binary->code.origin + start, binary->code.origin + end);
}

static struct error *add_branches(struct sample_conversion *conversion,
                                  const struct tally *branches)
{
    tally_for_each (slot, branches) {
        struct tally_key key = tally_slot_key(slot);
        TRY(add_counter(conversion,
                        (struct counter){EMPTY_PATH, true, key.from, key.to, slot->sum}));
        if (key.detail == EXTERNAL || key.to == EXTERNAL)
            continue;
        conversion->counts->ranges += slot->sum;
        if (falls_through(&conversion->binary->code, key.to, key.detail)) {
            TRY(add_counter(conversion,
                            (struct counter){EMPTY_PATH, false, key.to, key.detail, slot->sum}));
            if (conversion->binary->settings->format == FORMAT_BOLT)
                TRY(vec_push(&conversion->counters->followed,
                             (struct counter){EMPTY_PATH, true, key.from, key.to, slot->sum}));
        } else {
            conversion->counts->invalid_ranges += slot->sum;
            warn_of_range(conversion->binary, key.to, key.detail);
        }
    }
    return NULL;
}

static struct error *add_group_of_calls(struct sample_conversion *conversion,
                                        const struct counter_group *group)
{
    const struct profgen_settings *settings = conversion->binary->settings;
    u64 depth = MIN((u64)settings->max_context_depth, (u64)settings->max_address_context_depth);
    labels_shorten(&conversion->calls, settings->recursion_limit, (i64)depth);
    u32 context;
    TRY(path_trie_add(&conversion->counters->contexts, conversion->calls.items,
                      conversion->calls.count, &context));
    for (const struct counter *counter = group->ranges; counter < group->end; counter++)
        TRY(add_counter(conversion, (struct counter){context, counter->is_branch, counter->from,
                                                     counter->to, counter->count}));
    return NULL;
}

static struct error *append_frames(struct sample_conversion *conversion, u32 location,
                                   u32_vec *frames)
{
    if (location == EMPTY_PATH)
        return NULL;
    const struct location_map *locations = &conversion->binary->locations;
    TRY(append_frames(conversion, path_parent(&locations->stacks, location), frames));
    TRY(vec_extend_to(&conversion->frame_by_location, location + 1));
    u32 *frame = &conversion->frame_by_location.items[location];
    if (!*frame) {
        TRY(name_table_add_frame(locations->names, location_function(locations, location),
                                 location_place(locations, location), frame));
        ++*frame;
    }
    return vec_push(frames, *frame - 1);
}

static struct error *expand_callers(struct sample_conversion *conversion)
{
    conversion->caller_frames.count = 0;
    conversion->callers_are_known = true;
    vec_for_each (call, &conversion->calls) {
        u32 location;
        TRY(location_at(&conversion->binary->locations, *call, &location));
        conversion->callers_are_known &= location != EMPTY_PATH;
        TRY(append_frames(conversion, location, &conversion->caller_frames));
    }
    return NULL;
}

/* A frame without line information voids the whole context. */
static struct error *context_at(struct sample_conversion *conversion, u32 location, u32 *context)
{
    const struct location_map *locations = &conversion->binary->locations;
    const struct profgen_settings *settings = conversion->binary->settings;
    *context = EMPTY_PATH;
    if (location == EMPTY_PATH || !conversion->callers_are_known)
        return NULL;
    u32 site = path_parent(&locations->stacks, location);
    u32 function = location_function(locations, location), leaf;
    struct map_entry *known;
    TRY_ALLOC(known = map_get(&conversion->context_by_site, site, function));
    if (!known->value) {
        u32_vec *frames = &conversion->frames;
        frames->count = 0;
        TRY(vec_append(frames, conversion->caller_frames.items, conversion->caller_frames.count));
        TRY(append_frames(conversion, site, frames));
        labels_shorten(frames, settings->recursion_limit, settings->max_context_depth);
        TRY(name_table_add_frame(locations->names, function, 0, &leaf));
        TRY(vec_push(frames, leaf));
        TRY(path_trie_add(&conversion->counters->contexts, frames->items, frames->count, context));
        known->value = *context;
    }
    *context = (u32)known->value;
    return NULL;
}

static bool same_inline_site(const struct path_trie *stacks, u32 a, u32 b)
{
    return a != EMPTY_PATH && b != EMPTY_PATH &&
           (a == b || path_parent(stacks, a) == path_parent(stacks, b));
}

/* Cuts a range wherever it enters or leaves an inlined call. */
static struct error *add_pieces(struct sample_conversion *conversion, const struct counter *whole)
{
    struct location_map *locations = &conversion->binary->locations;
    struct counter piece = *whole;
    u32 first, location;
    TRY(location_at(locations, whole->from, &first));
    for (code_offset offset = whole->from; !whole->is_branch && offset < whole->to;) {
        piece.to = offset;
        offset = instruction_after(locations->code, offset);
        TRY(location_at(locations, offset, &location));
        if (same_inline_site(&locations->stacks, first, location))
            continue;
        TRY(context_at(conversion, first, &piece.context));
        TRY(add_counter(conversion, piece));
        piece.from = offset;
        first = location;
    }
    piece.to = whole->to;
    TRY(context_at(conversion, first, &piece.context));
    return add_counter(conversion, piece);
}

static struct error *add_group_of_frames(struct sample_conversion *conversion,
                                         const struct counter_group *group)
{
    TRY(expand_callers(conversion));
    if (conversion->context_by_site.slot_mask > 63)
        map_free(&conversion->context_by_site);
    map_clear(&conversion->context_by_site);
    for (const struct counter *counter = group->ranges; counter < group->end; counter++)
        TRY(add_pieces(conversion, counter));
    return NULL;
}

static struct error *add_contexts(struct sample_conversion *conversion, struct collected *collected)
{
    AUTO_VEC counter_vec by_stack = {0};
    TRY(vec_reserve(&by_stack, collected->in_contexts.count));
    tally_for_each (slot, &collected->in_contexts) {
        struct tally_key key = tally_slot_key(slot);
        by_stack.items[by_stack.count++] = (struct counter){
            key.context, key.detail == TALLIED_BRANCH, key.from, key.to, slot->sum};
    }
    tally_free(&collected->in_contexts);
    if (conversion->counters->kind == CONTEXTS_NONE) /* the ranges of exact counts */
        return vec_append(&conversion->counters->all, by_stack.items, by_stack.count);
    TRY(counters_sort(&by_stack, path_trie_size(&collected->callers)));
    for (struct counter_group group = {0}; counters_next_group(&by_stack, &group);) {
        counters_show_progress(&by_stack, &group, "unwinding", conversion->binary->warnings);
        conversion->calls.count = 0;
        TRY(path_trie_labels(&collected->callers, group.context, &conversion->calls));
        TRY(conversion->counters->kind == CONTEXTS_OF_CALLS
                ? add_group_of_calls(conversion, &group)
                : add_group_of_frames(conversion, &group));
    }
    return NULL;
}

static void warn_of_returns(const struct profiled_binary *binary, const struct map *bad_returns)
{
    if (binary->settings->show_detailed_warnings)
        vec_for_each (entry, &bad_returns->entries)
            warnings_add(binary->warnings,
                         "%s: call stacks are cut at 0x%" PRIx64 ", which follows no call",
                         binary->path, binary->code.origin + entry->key1);
}

struct error *counters_from_samples(struct counters *counters, struct sample_reader *reader,
                                    size_t index, struct sample_counts *counts)
{
    struct profiled_binary *binary = &reader->matcher.binaries.items[index];
    SCOPED(conversion_free)
    struct sample_conversion conversion = {counters, binary, .counts = counts};
    if (reader->with_stacks)
        counters->kind = binary->probe_file ? CONTEXTS_OF_CALLS : CONTEXTS_OF_FRAMES;
    counters->knows_inlining = true;
    for (size_t i = 0; i < reader->collector_count; i++) {
        struct collected *collected = &reader->collectors[i]->collected[index];
        if (!sample_reader_has_branches(reader))
            TRY(add_addresses(&conversion, &collected->addresses));
        TRY(add_branches(&conversion, &collected->branches));
        TRY(add_contexts(&conversion, collected));
        tally_for_each (slot, &collected->returns)
            TRY(vec_push(
                &counters->followed,
                (struct counter){EMPTY_PATH, true, EXTERNAL, tally_slot_key(slot).to, slot->sum}));
        warn_of_returns(binary, &collected->bad_returns);
        tally_free(&collected->addresses);
        tally_free(&collected->branches);
    }
    return counters_sort(&counters->all, path_trie_size(&counters->contexts));
}

static struct error *check_callers(struct profiled_binary *binary, const struct path_trie *callers,
                                   u32 context, bool *lack_lines)
{
    *lack_lines = false;
    for (; context != EMPTY_PATH && !*lack_lines; context = path_parent(callers, context)) {
        u32 location;
        TRY(location_at(&binary->locations, path_last(callers, context), &location));
        *lack_lines = location == EMPTY_PATH;
    }
    return NULL;
}

struct error *counters_reach_of_samples(struct profile_reach *reach, struct sample_reader *reader,
                                        size_t index)
{
    struct profiled_binary *binary = &reader->matcher.binaries.items[index];
    for (size_t i = 0; i < reader->collector_count; i++) {
        struct collected *collected = &reader->collectors[i]->collected[index];
        tally_for_each (slot, &collected->samples) {
            struct tally_key site = tally_slot_key(slot);
            bool lacks_lines = false;
            if (site.detail != sample_reader_has_branches(reader))
                continue;
            if (!binary->probe_file)
                TRY(check_callers(binary, &collected->callers, site.context, &lacks_lines));
            TRY(reach_add(reach, binary, site.from, lacks_lines, slot->sum));
        }
        collected_free(collected);
    }
    return NULL;
}
