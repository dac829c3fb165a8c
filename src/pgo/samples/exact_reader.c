#include "pgo/samples/exact_reader.h"

/* The counts, as they concern one binary. */
struct exact_view {
    const struct exact_reader *reader;
    u32 index;
    const struct profiled_binary *binary;
    struct collected *collected;
    bool has_contexts;
    u32_vec paths;       /* by context */
    struct map arrivals; /* how often each instruction was come to by no jump */
};

static void exact_view_free(struct exact_view *view)
{
    vec_free(&view->paths);
    map_free(&view->arrivals);
}

static int compare_moments(const void *a, const void *b, void *regions)
{
    const struct exact_region *all = regions;
    return COMPARE(all[*(const u32 *)a].moment, all[*(const u32 *)b].moment);
}

struct error *exact_reader_open(struct exact_reader *reader, const struct perf_file *file)
{
    TRY(exact_counts_load(&reader->counts, file));
    for (u32 region = 0; region < reader->counts.regions.count; region++)
        TRY(vec_push(&reader->by_moment, region));
    vec_sort_with(&reader->by_moment, compare_moments, reader->counts.regions.items);
    return vec_extend_to(&reader->loads, reader->by_moment.count);
}

struct error *exact_reader_advance(struct exact_reader *reader, u64 moment)
{
    for (; reader->placed_count < reader->by_moment.count; reader->placed_count++) {
        u32 index = reader->by_moment.items[reader->placed_count];
        const struct exact_region *region = &reader->counts.regions.items[index];
        if (region->moment >= moment)
            break;
        const struct process_loads *process =
            load_map_process(&reader->collector->loads, region->pid);
        if (process)
            TRY(vec_append(&reader->loads.items[index], process->loads.items,
                           process->loads.count));
    }
    return NULL;
}

static code_offset offset_of(const struct exact_view *view, exact_point point)
{
    if (!point)
        return EXTERNAL;
    u64 address = exact_address_of(&view->reader->counts, point);
    const struct load *load =
        vec_floor(&view->reader->loads.items[(point >> 32) - 1], start, address);
    return load && address < load->end && load->binary == view->index
               ? instruction_at(&view->binary->code, address - load->bias)
               : EXTERNAL;
}

/* A context ends at code outside the binary. */
static struct error *find_paths(struct exact_view *view)
{
    const struct exact_counts *counts = &view->reader->counts;
    TRY(vec_extend_to(&view->paths, counts->contexts.count + 1));
    for (size_t i = 0; view->has_contexts && i < counts->contexts.count; i++) {
        const struct exact_context *context = &counts->contexts.items[i];
        code_offset call = offset_of(view, context->call);
        if (call != EXTERNAL)
            TRY(path_trie_extend(&view->collected->callers, view->paths.items[context->parent],
                                 call, &view->paths.items[i + 1]));
    }
    return NULL;
}

static struct error *add(const struct exact_view *view, struct tally *tally, struct tally_key key,
                         u64 count)
{
    TRY(tally_reserve(tally, 1));
    tally_add(tally, key, multiply_saturating(count, view->reader->collector->input_weight));
    return NULL;
}

static struct error *add_range(struct exact_view *view, const struct exact_range *range, u64 *used)
{
    const struct instruction_map *code = &view->binary->code;
    struct sample_counts *counts = &view->reader->collector->counts;
    code_offset first = offset_of(view, range->start);
    if (first == EXTERNAL)
        return NULL;
    code_offset last = instruction_before(code, MIN(first + range->size, code->size));
    counts->ranges = add_saturating(counts->ranges, range->count);
    if (last + instruction_length(code, last) != first + range->size ||
        !falls_through(code, first, last)) {
        counts->invalid_ranges = add_saturating(counts->invalid_ranges, range->count);
        return NULL;
    }
    u32 path = view->paths.items[range->context];
    u64 instructions = multiply_saturating(range->count, range->instructions);
    *used = add_saturating(*used, instructions);
    TRY(tally_reserve(&view->collected->samples, 1));
    tally_add(&view->collected->samples, (struct tally_key){last, 0, true, path}, instructions);
    const struct profgen_settings *settings = view->binary->settings;
    if (settings->format == FORMAT_BOLT && !settings->skip_symbolization) {
        TRY(map_add(&view->arrivals, first, 0, range->count));
        /* BOLT counts the steps between instructions. */
        if (range->falls_through && instruction_length(code, first + range->size))
            last = first + range->size;
    }
    return add(view, &view->collected->in_contexts,
               (struct tally_key){first, last, TALLIED_RANGE, path}, range->count);
}

static struct error *add_branch(struct exact_view *view, const struct exact_branch *branch)
{
    code_offset from = offset_of(view, branch->from), to = offset_of(view, branch->to);
    if (to == EXTERNAL && (from == EXTERNAL || view->binary->settings->format != FORMAT_BOLT))
        return NULL;
    struct map_entry *arrivals = map_find(&view->arrivals, to, 0);
    if (arrivals)
        arrivals->value -= MIN(arrivals->value, branch->count);
    if (!view->has_contexts)
        return add(view, &view->collected->branches, (struct tally_key){.from = from, .to = to},
                   branch->count);
    u32 path = from == EXTERNAL ? EMPTY_PATH : view->paths.items[branch->context];
    return add(view, &view->collected->in_contexts,
               (struct tally_key){from, to, TALLIED_BRANCH, path}, branch->count);
}

static struct error *add_binary(const struct exact_reader *reader, u32 index, u64 *used)
{
    struct collector *collector = reader->collector;
    SCOPED(exact_view_free)
    struct exact_view view = {reader, index, &collector->binaries.items[index],
                              &collector->collected[index],
                              .has_contexts = collector->kind == INPUT_HYBRID};
    if (view.has_contexts)
        TRY(profiled_binary_describe(&collector->binaries.items[index]));
    TRY(find_paths(&view));
    vec_for_each (range, &reader->counts.ranges)
        TRY(add_range(&view, range, used));
    vec_for_each (branch, &reader->counts.branches)
        TRY(add_branch(&view, branch));
    vec_for_each (entry, &view.arrivals.entries)
        if (entry->value && call_before(&view.binary->code, (code_offset)entry->key1) != EXTERNAL)
            TRY(add(&view, &view.collected->returns,
                    (struct tally_key){.to = (code_offset)entry->key1}, entry->value));
    return NULL;
}

struct error *exact_reader_finish(struct exact_reader *reader)
{
    struct collector *collector = reader->collector;
    const struct profgen_settings *settings = collector->settings;
    if (settings->pid != NOT_SET)
        return error_usage("--pid does not go with exact counts, which add up all processes");
    TRY(exact_reader_advance(reader, UINT64_MAX));
    bool has_contexts = (reader->counts.flags & EXACT_HAS_CONTEXTS) &&
                        settings_are_for_llvm(settings) && !settings->ignore_stacks;
    collector->kind = has_contexts ? INPUT_HYBRID : INPUT_BRANCHES;
    u64 used = 0, all = 0, *fates = collector->counts.fates;
    for (u32 i = 0; i < collector->binaries.count; i++)
        TRY(add_binary(reader, i, &used));
    vec_for_each (range, &reader->counts.ranges)
        all = add_saturating(all, multiply_saturating(range->count, range->instructions));
    fates[SAMPLE_USED] = add_saturating(fates[SAMPLE_USED], used);
    fates[SAMPLE_ELSEWHERE] = add_saturating(fates[SAMPLE_ELSEWHERE], all - MIN(all, used));
    collector->counts.stacks_in_binary += used > 0;
    return NULL;
}

void exact_reader_free(struct exact_reader *reader)
{
    vec_for_each (loads, &reader->loads)
        vec_free(loads);
    vec_free(&reader->loads);
    vec_free(&reader->by_moment);
    exact_counts_free(&reader->counts);
}
