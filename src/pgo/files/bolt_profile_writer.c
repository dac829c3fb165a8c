/* BOLT wants a line for every edge between its basic blocks, so the ranges give one wherever they
 * fall through into a block. */
#include "pgo/binary/bolt_translation.h"
#include "pgo/files/bolt_profile.h"

/* A function's index plus one in the upper half, and an offset in it; 0 outside all functions. */
typedef u64 bolt_place;

struct bolt_writer {
    const struct profiled_binary *binary;
    struct bolt_translation translation;
    struct map labelled; /* the functions whose labels are known */
    struct map labels;   /* the offsets that jumps lead to */
    struct map edges;    /* by their two places */
};

static void writer_free(struct bolt_writer *writer)
{
    bolt_translation_free(&writer->translation);
    map_free(&writer->labelled);
    map_free(&writer->labels);
    map_free(&writer->edges);
}

static const struct symbol_function *function_holding(const struct bolt_writer *writer,
                                                      code_offset offset)
{
    return symbol_function_at(&writer->binary->symbol_functions, offset);
}

/* In the binary that BOLT is given. It may have changed the instructions of a block, so a source
 * that it did not note stands for its block. */
static bolt_place place_of(const struct bolt_writer *writer, code_offset offset, bool is_source)
{
    const struct symbol_function *function = function_holding(writer, offset);
    if (!function)
        return 0;
    u32 distance = offset - function->start;
    const struct bolt_fragment *fragment =
        bolt_fragment_starting(&writer->translation, function->start);
    if (fragment) {
        const struct bolt_point *point = bolt_point_before(&writer->translation, fragment, offset);
        if (point)
            distance = point->original + (is_source ? 0 : offset - point->offset);
        if (!(function = function_holding(writer, fragment->function)))
            return 0;
    }
    return (u64)(function - writer->binary->symbol_functions.all.items + 1) << 32 | distance;
}

static struct error *add_count(struct bolt_writer *writer, bolt_place from, bolt_place to,
                               u64 count)
{
    struct map_entry *edge;
    if (!from && !to)
        return NULL;
    TRY_ALLOC(edge = map_get(&writer->edges, from, to));
    count_add(&edge->value, count);
    return NULL;
}

static struct error *add_edge(struct bolt_writer *writer, code_offset from, code_offset to,
                              u64 count)
{
    return add_count(writer, place_of(writer, from, true), place_of(writer, to, false), count);
}

static struct error *find_labels(struct bolt_writer *writer, const struct symbol_function *function)
{
    const struct instruction_map *code = &writer->binary->code;
    if (map_find(&writer->labelled, function->start, 0))
        return NULL;
    TRY_ALLOC(map_get(&writer->labelled, function->start, 0));
    for_each_instruction (offset, code, function) {
        enum instruction_flow flow = instruction_flow(code, offset);
        if (flow == FLOW_CONDITIONAL || flow == FLOW_JUMP)
            TRY_ALLOC(map_get(&writer->labels, direct_target(code, offset, &(bool){0}), 0));
    }
    return NULL;
}

static struct error *add_translated_blocks(struct bolt_writer *writer,
                                           const struct bolt_fragment *fragment,
                                           const struct counter *range)
{
    const struct bolt_translation *table = &writer->translation;
    const struct bolt_point *block = bolt_point_before(table, fragment, range->from);
    const struct bolt_point *last = bolt_point_before(table, fragment, range->to);
    if (!block || !last)
        return NULL;
    while (!block->is_block && block > &table->points.items[fragment->first_point])
        block--;
    for (const struct bolt_point *next = block + 1; next <= last; next++) {
        if (!next->is_block)
            continue;
        bolt_place function = place_of(writer, range->from, true) >> 32 << 32;
        TRY(add_count(writer, function | block->original, function | next->original, range->count));
        block = next;
    }
    return NULL;
}

/* After a conditional jump, such a jump is part of the same block. */
static bool jumps_within(const struct instruction_map *code, const struct symbol_function *function,
                         code_offset offset)
{
    return instruction_flow(code, offset) == FLOW_JUMP &&
           direct_target(code, offset, &(bool){0}) - function->start <
               function->end - function->start;
}

static struct error *add_fall_throughs(struct bolt_writer *writer, const struct counter *range)
{
    const struct instruction_map *code = &writer->binary->code;
    const struct symbol_function *function = function_holding(writer, range->from);
    if (!function || function->is_stub || range->to >= function->end)
        return NULL;
    const struct bolt_fragment *fragment =
        bolt_fragment_starting(&writer->translation, function->start);
    if (fragment)
        return add_translated_blocks(writer, fragment, range);
    TRY(find_labels(writer, function));
    for (code_offset offset = instruction_from(code, range->from), next; offset < range->to;
         offset = next) {
        next = instruction_after(code, offset);
        if (map_find(&writer->labels, next, 0) ||
            (instruction_flow(code, offset) == FLOW_CONDITIONAL &&
             !jumps_within(code, function, next)))
            TRY(add_edge(writer, offset, next, range->count));
    }
    return NULL;
}

/* A return continues after its call, which may be the end of a block. perf2bolt counts that edge
 * with the range that follows, and only for the kinds of return that are let through here. */
static struct error *add_resumption(struct bolt_writer *writer, const struct counter *branch)
{
    const struct instruction_map *code = &writer->binary->code;
    const struct symbol_function *function = function_holding(writer, branch->to);
    bool is_return = instruction_flow(code, branch->from) == FLOW_RETURN;
    if (!branch->is_branch || !function || branch->to == function->start)
        return NULL;
    if (bolt_fragment_starting(&writer->translation, function->start)
            ? !is_return
            : function_holding(writer, branch->from) == function)
        return NULL;
    code_offset call = call_before(code, branch->to);
    if (call == EXTERNAL)
        return NULL;
    return add_fall_throughs(writer, &(struct counter){.from = call, branch->to, branch->count});
}

/* A file of counters may have a range in pieces: exact counts end one at every block, and contexts
 * by lines at every inlined call. What ends at an instruction and takes no branch there goes on. */
static struct error *add_steps_between_pieces(struct bolt_writer *writer,
                                              const struct counters *counters)
{
    enum { STARTED, ENDED, BRANCHED };
    const struct instruction_map *code = &writer->binary->code;
    SCOPED(map_free) struct map sums = {0};
    vec_for_each (counter, &counters->all) {
        TRY(map_add(&sums, counter->from, counter->is_branch ? BRANCHED : STARTED, counter->count));
        if (!counter->is_branch)
            TRY(map_add(&sums, counter->to, ENDED, counter->count));
    }
    vec_for_each (ended, &sums.entries) {
        code_offset last = (code_offset)ended->key1;
        enum instruction_flow flow = instruction_flow(code, last);
        if (ended->key2 != ENDED || (flow != FLOW_PLAIN && flow != FLOW_CONDITIONAL))
            continue;
        code_offset next = instruction_after(code, last);
        const struct map_entry *started = map_find(&sums, next, STARTED);
        const struct map_entry *branched = map_find(&sums, last, BRANCHED);
        u64 left = ended->value - (branched ? MIN(branched->value, ended->value) : 0);
        if (started && left)
            TRY(add_fall_throughs(
                writer, &(struct counter){.from = last, next, MIN(left, started->value)}));
    }
    return NULL;
}

static struct error *list_edges(struct bolt_writer *writer, const struct counters *counters)
{
    const struct instruction_map *code = &writer->binary->code;
    vec_for_each (counter, &counters->all)
        if (counter->is_branch && instruction_flow(code, counter->from) == FLOW_INDIRECT_JUMP)
            TRY_ALLOC(map_get(&writer->labels, counter->to, 0));
    vec_for_each (counter, &counters->all) {
        if (!counter->is_branch)
            TRY(add_fall_throughs(writer, counter));
        else if (instruction_flow(code, counter->from) != FLOW_RETURN)
            TRY(add_edge(writer, counter->from, counter->to, counter->count));
    }
    vec_for_each (branch, counters->followed.count ? &counters->followed : &counters->all)
        TRY(add_resumption(writer, branch));
    return writer->binary->settings->counter_files.count
               ? add_steps_between_pieces(writer, counters)
               : NULL;
}

static void write_place(const struct bolt_writer *writer, bolt_place where, struct output *output)
{
    if (!where) {
        output_text(output, "0 [unknown] 0 ");
        return;
    }
    output_text(output, "1 ");
    /* BOLT has moved the local symbols, so their numbers no longer tell them apart. */
    symbol_function_write_bolt_name(&writer->binary->symbol_functions.all.items[(where >> 32) - 1],
                                    writer->translation.fragments.count > 0, output);
    output_printf(output, " %x ", (u32)where);
}

static int compare_edges(const void *a, const void *b)
{
    const struct map_entry *left = a, *right = b;
    return left->key1 != right->key1 ? COMPARE(left->key1, right->key1)
                                     : COMPARE(left->key2, right->key2);
}

struct error *bolt_profile_write(const struct counters *counters,
                                 const struct profiled_binary *binary, struct output *output)
{
    SCOPED(writer_free) struct bolt_writer writer = {.binary = binary};
    TRY(bolt_translation_read(&writer.translation, binary->file, &binary->code));
    bool has_branches = false;
    vec_for_each (counter, &counters->all)
        has_branches |= counter->is_branch;
    if (has_branches)
        TRY(list_edges(&writer, counters));
    else
        vec_for_each (counter, &counters->all)
            TRY(add_count(&writer, place_of(&writer, counter->to, false), 0, counter->count));
    output_text(output, writer.translation.fragments.count ? "boltedcollection\n" : "");
    output_text(output, has_branches ? "" : "no_lbr\n");
    vec_sort(&writer.edges.entries, compare_edges);
    vec_for_each (edge, &writer.edges.entries) {
        write_place(&writer, edge->key1, output);
        if (has_branches)
            write_place(&writer, edge->key2, output);
        output_printf(output, "%s%" PRIu64 "\n", has_branches ? "0 " : "", edge->value);
    }
    return NULL;
}
