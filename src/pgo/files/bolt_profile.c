/* A line is `1 SYMBOL OFFSET 1 SYMBOL OFFSET MISPREDICTIONS COUNT`. BOLT wants one for every edge
 * between its basic blocks, so the ranges give one wherever they fall through into a block. */
#include "pgo/files/bolt_profile.h"

#include "code/instruction.h"

struct bolt_function {
    code_offset start, end;
    const char *name;
    u32 local_number; /* BOLT calls a local symbol NAME/1, the next one of that name NAME/2 */
    bool has_labels;
};

struct bolt_writer {
    const struct profiled_binary *binary;
    VEC(struct bolt_function) functions; /* by address */
    struct map labels;                   /* the offsets that jumps lead to */
    counter_vec edges;
};

static void writer_free(struct bolt_writer *writer)
{
    vec_free(&writer->functions);
    map_free(&writer->labels);
    vec_free(&writer->edges);
}

static struct error *list_functions(struct bolt_writer *writer)
{
    const struct instruction_map *code = &writer->binary->code;
    SCOPED(map_free) struct map local_counts = {0};
    vec_for_each (symbol, &writer->binary->symbols) {
        code_offset start = code_offset_of(code, symbol->address);
        if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) || start == EXTERNAL)
            continue;
        u64 size = symbol->size ? MIN(symbol->size, code->size - start) : code->size - start;
        struct bolt_function function = {start, start + (code_offset)size, .name = symbol->name};
        if (symbol->binding == STB_LOCAL) {
            struct map_entry *count;
            size_t length = strlen(symbol->name);
            TRY_ALLOC(count = map_get(&local_counts, hash_bytes(symbol->name, length), length));
            function.local_number = (u32)++count->value;
        }
        struct bolt_function *last = writer->functions.count ? vec_last(&writer->functions) : NULL;
        if (last && last->start == start)
            continue;
        if (last)
            last->end = MIN(last->end, start);
        TRY(vec_push(&writer->functions, function));
    }
    return NULL;
}

static struct bolt_function *function_holding(const struct bolt_writer *writer, code_offset offset)
{
    struct bolt_function *function = vec_floor(&writer->functions, start, offset);
    return function && offset < function->end ? function : NULL;
}

static struct error *find_labels(struct bolt_writer *writer, struct bolt_function *function)
{
    const struct instruction_map *code = &writer->binary->code;
    function->has_labels = true;
    for_each_instruction (offset, code, function) {
        enum instruction_flow flow = instruction_flow(code, offset);
        if (flow != FLOW_CONDITIONAL && flow != FLOW_JUMP)
            continue;
        u64 address = code->origin + offset;
        struct instruction jump;
        instruction_decode(code->machine, elf_file_bytes_at(writer->binary->file, address), address,
                           &jump);
        TRY_ALLOC(map_get(&writer->labels, code_offset_of(code, jump.target), 0));
    }
    return NULL;
}

static struct error *add_edge(struct bolt_writer *writer, code_offset from, code_offset to,
                              u64 count)
{
    return vec_push(&writer->edges, (struct counter){EMPTY_PATH, true, from, to, count});
}

static struct error *add_fall_throughs(struct bolt_writer *writer, const struct counter *range)
{
    const struct instruction_map *code = &writer->binary->code;
    struct bolt_function *function = function_holding(writer, range->from);
    if (!function || range->to >= function->end)
        return NULL;
    if (!function->has_labels)
        TRY(find_labels(writer, function));
    for (code_offset offset = instruction_from(code, range->from), next; offset < range->to;
         offset = next) {
        next = instruction_after(code, offset);
        if (instruction_flow(code, offset) == FLOW_CONDITIONAL ||
            map_find(&writer->labels, next, 0))
            TRY(add_edge(writer, offset, next, range->count));
    }
    return NULL;
}

/* A return within the binary is no edge. Any return continues after its call, which may be the end
 * of a block. */
static struct error *add_branch(struct bolt_writer *writer, const struct counter *branch)
{
    const struct instruction_map *code = &writer->binary->code;
    bool is_return = instruction_flow(code, branch->from) == FLOW_RETURN;
    if (!is_return)
        TRY(add_edge(writer, branch->from, branch->to, branch->count));
    struct bolt_function *function = function_holding(writer, branch->to);
    if (!function || branch->to == function->start || (!is_return && branch->from != EXTERNAL))
        return NULL;
    if (!function->has_labels)
        TRY(find_labels(writer, function));
    code_offset call = call_before(code, branch->to);
    if (call == EXTERNAL || !map_find(&writer->labels, branch->to, 0))
        return NULL;
    return add_edge(writer, call, branch->to, branch->count);
}

static struct error *list_edges(struct bolt_writer *writer, const struct counters *counters)
{
    const struct instruction_map *code = &writer->binary->code;
    vec_for_each (counter, &counters->all)
        if (counter->is_branch && instruction_flow(code, counter->from) == FLOW_INDIRECT_JUMP)
            TRY_ALLOC(map_get(&writer->labels, counter->to, 0));
    vec_for_each (counter, &counters->all)
        TRY(counter->is_branch ? add_branch(writer, counter) : add_fall_throughs(writer, counter));
    return counters_sort(&writer->edges, 1);
}

static void write_location(const struct bolt_writer *writer, code_offset offset,
                           struct output *output)
{
    const struct bolt_function *function = function_holding(writer, offset);
    if (!function) {
        output_text(output, "0 [unknown] 0 ");
        return;
    }
    output_text(output, "1 ");
    for (const char *next = function->name; *next; next++) {
        if (*next == ' ' || *next == '\\')
            output_char(output, '\\');
        output_char(output, *next == '\n' ? '?' : *next);
    }
    if (function->local_number)
        output_printf(output, "/%u", function->local_number);
    output_printf(output, " %x ", offset - function->start);
}

static void write_addresses(const struct bolt_writer *writer, const struct counters *counters,
                            struct output *output)
{
    output_text(output, "no_lbr\n");
    vec_for_each (counter, &counters->all) {
        if (function_holding(writer, counter->to)) {
            write_location(writer, counter->to, output);
            output_printf(output, "%" PRIu64 "\n", counter->count);
        }
    }
}

struct error *bolt_profile_write(const struct counters *counters,
                                 const struct profiled_binary *binary, struct output *output)
{
    SCOPED(writer_free) struct bolt_writer writer = {.binary = binary};
    TRY(list_functions(&writer));
    bool has_branches = false, has_function = false;
    vec_for_each (counter, &counters->all) {
        has_branches |= counter->is_branch;
        has_function |= function_holding(&writer, counter->to) != NULL;
    }
    if (!has_function)
        return error_remedy(error_new("no sample is in a function symbol of %s", binary->path),
                            "BOLT needs a binary that has not been stripped");
    if (!has_branches) {
        write_addresses(&writer, counters, output);
        return NULL;
    }
    TRY(list_edges(&writer, counters));
    vec_for_each (edge, &writer.edges) {
        if (!function_holding(&writer, edge->from) && !function_holding(&writer, edge->to))
            continue;
        write_location(&writer, edge->from, output);
        write_location(&writer, edge->to, output);
        output_printf(output, "0 %" PRIu64 "\n", edge->count);
    }
    return NULL;
}
