#include "pgo/counters/counters_file.h"

#include "base/text_form.h"
#include "pgo/model/text_syntax.h"

/* The address that stands for EXTERNAL, before the base is subtracted. */
enum { EXTERNAL_ADDRESS = 1 };

static u64 base_of(const struct profiled_binary *binary)
{
    if (!binary->settings->use_offset)
        return 0;
    return binary->settings->offsets_from_first_segment ? binary->first_segment_base
                                                        : binary->preferred_base;
}

struct counters_parser {
    struct counters *counters;
    const struct profiled_binary *binary;
    struct line_reader lines;
    u32_vec labels;
    u64 foreign_count; /* addresses outside the binary's code */
};

static code_offset offset_of(struct counters_parser *parser, u64 written)
{
    u64 address = written + base_of(parser->binary);
    code_offset offset = code_offset_of(&parser->binary->code, address);
    parser->foreign_count += offset == EXTERNAL && address != EXTERNAL_ADDRESS;
    return offset;
}

static struct error *parse_calls(struct counters_parser *parser, struct span text)
{
    for (parser->labels.count = 0; span_length(text); span_accept(&text, " @ ")) {
        u64 address;
        TRY(check_context_depth(&parser->lines, parser->labels.count + 1));
        if (!span_accept(&text, "0x") || !span_number(&text, 16, &address))
            return error_remedy(
                line_reader_error(&parser->lines, "a context such as [0x1f @ 0x2e]"),
                "%s has probes; counters that were made without them need "
                "--use-dwarf-correlation",
                parser->binary->path);
        TRY(vec_push(&parser->labels, offset_of(parser, address)));
    }
    return NULL;
}

static struct error *parse_context_line(struct counters_parser *parser, u32 *context)
{
    struct span text = parser->lines.line;
    if (!span_accept(&text, "[") || !span_length(text) || *--text.end != ']')
        return line_reader_error(&parser->lines, "a context in brackets");
    struct span ahead = text;
    if (parser->counters->kind == CONTEXTS_OF_CALLS)
        TRY(parse_calls(parser, text));
    else if (span_accept(&ahead, "0x"))
        return error_remedy(line_reader_error(&parser->lines, "a context of functions"),
                            "these counters are for a binary with pseudo probes");
    else
        TRY(parse_context(&parser->lines, text, parser->binary->names, &parser->labels));
    return path_trie_add(&parser->counters->contexts, parser->labels.items, parser->labels.count,
                         context);
}

/* A range that sticks out of the code counts for what it covers. False if that is nothing. */
static bool clip_range(const struct profiled_binary *binary, u64 from, u64 to,
                       struct counter *range)
{
    const struct instruction_map *code = &binary->code;
    if (range->from == EXTERNAL && from + base_of(binary) > code->origin)
        return false;
    if (range->to == EXTERNAL && to + base_of(binary) > code->origin)
        range->to = code->size - 1;
    return range->to != EXTERNAL;
}

static struct error *parse_counter(struct counters_parser *parser, struct counter counter)
{
    struct span text = parser->lines.line;
    span_skip_blanks(&text);
    u64 from, to;
    if (!span_number(&text, 16, &from) || !span_accept(&text, counter.is_branch ? "->" : "-") ||
        !span_number(&text, 16, &to) || !span_accept(&text, ":") ||
        !span_number(&text, 10, &counter.count) || span_length(text))
        return line_reader_error(&parser->lines,
                                 counter.is_branch ? "FROM->TO:COUNT" : "START-END:COUNT");
    counter.from = offset_of(parser, from);
    counter.to = offset_of(parser, to);
    if (!counter.is_branch && !clip_range(parser->binary, from, to, &counter))
        return NULL;
    if (!counter.is_branch && counter.from > counter.to)
        return line_reader_error(&parser->lines, "a range that starts before it ends");
    return vec_push(&parser->counters->all, counter);
}

/* Starts on the line with their number, and ends on the last of them. */
static struct error *parse_list(struct counters_parser *parser, u32 context, bool is_branch)
{
    struct span text = parser->lines.line;
    span_skip_blanks(&text);
    u64 count;
    if (!span_number(&text, 10, &count) || span_length(text))
        return line_reader_error(&parser->lines,
                                 is_branch ? "the number of branches" : "the number of ranges");
    for (; count; count--) {
        line_reader_next(&parser->lines);
        TRY(parse_counter(parser, (struct counter){.context = context, .is_branch = is_branch}));
    }
    return NULL;
}

static struct error *parse_group(struct counters_parser *parser)
{
    struct counters *counters = parser->counters;
    enum context_kind kind = parser->binary->probe_file ? CONTEXTS_OF_CALLS : CONTEXTS_OF_FRAMES;
    bool has_context = *parser->lines.line.next == '[';
    kind = has_context && settings_are_for_llvm(parser->binary->settings) ? kind : CONTEXTS_NONE;
    if (counters->all.count && kind != counters->kind)
        return error_remedy(error_new("%s:%" PRIu64
                                      ": counters with and without contexts do not mix",
                                      parser->lines.name, parser->lines.number),
                            "make all of them with --ignore-stack-samples");
    counters->kind = kind;
    u32 context = EMPTY_PATH;
    if (kind != CONTEXTS_NONE)
        TRY(parse_context_line(parser, &context));
    if (has_context)
        line_reader_next(&parser->lines);
    TRY(parse_list(parser, context, false));
    line_reader_next(&parser->lines);
    return parse_list(parser, context, true);
}

struct error *counters_parse(struct counters *counters, const struct profiled_binary *binary,
                             const char *name, struct bytes text)
{
    TRY(text_form_accept(name, &text));
    struct counters_parser parser = {counters, binary, .lines = line_reader_over(name, text)};
    struct error *error = NULL;
    while (!error && line_reader_next(&parser.lines))
        error = parse_group(&parser);
    vec_free(&parser.labels);
    if (!error && parser.foreign_count)
        warnings_add(binary->warnings,
                     "%s: %" PRIu64 " addresses are outside the code of %s; were the counters made "
                     "for it, and with the same --use-offset?",
                     name, parser.foreign_count, binary->path);
    return error;
}

static u64 written_address(const struct profiled_binary *binary, code_offset offset)
{
    return (offset == EXTERNAL ? EXTERNAL_ADDRESS : binary->code.origin + offset) - base_of(binary);
}

static void write_list(const struct profiled_binary *binary, const struct counter *first,
                       const struct counter *end, size_t indent, struct output *output)
{
    output_repeat(output, ' ', indent);
    output_decimal(output, (u64)(end - first), 0);
    output_char(output, '\n');
    for (const struct counter *counter = first; counter < end; counter++) {
        output_repeat(output, ' ', indent);
        output_hex(output, written_address(binary, counter->from), 0);
        output_text(output, counter->is_branch ? "->" : "-");
        output_hex(output, written_address(binary, counter->to), 0);
        output_char(output, ':');
        output_decimal(output, counter->count, 0);
        output_char(output, '\n');
    }
}

static void write_context(const struct counters *counters, const struct profiled_binary *binary,
                          const u32_vec *labels, struct output *output)
{
    vec_for_each (label, labels) {
        bool is_last = label == vec_last(labels);
        if (counters->kind == CONTEXTS_OF_CALLS)
            output_printf(output, "0x%" PRIx64 "%s", written_address(binary, *label),
                          is_last ? "" : " @ ");
        else if (is_last)
            write_name(output, binary->names, frame_name(binary->names, *label));
        else
            write_caller(output, binary->names, frame_name(binary->names, *label),
                         frame_place(binary->names, *label));
    }
    output_char(output, '\0');
}

struct titled_group {
    struct counter_group group;
    size_t title; /* its offset among the titles */
};

static int compare_titles(const void *a, const void *b, void *titles)
{
    const struct titled_group *left = a, *right = b;
    return strcmp((const char *)titles + left->title, (const char *)titles + right->title);
}

struct error *counters_write(const struct counters *counters, const struct profiled_binary *binary,
                             struct output *output)
{
    AUTO_VEC VEC(struct titled_group) groups = {0};
    AUTO_VEC u32_vec labels = {0};
    AUTO_OUTPUT struct output titles = {0};
    for (struct counter_group group = {0}; counters_next_group(&counters->all, &group);) {
        TRY(vec_push(&groups, (struct titled_group){group, output_size(&titles)}));
        labels.count = 0;
        TRY(path_trie_labels(&counters->contexts, group.context, &labels));
        write_context(counters, binary, &labels, &titles);
    }
    TRY(output_check(&titles));
    vec_sort_with(&groups, compare_titles, titles.buffer.items);
    size_t indent = counters->kind == CONTEXTS_NONE ? 0 : 2;
    vec_for_each (titled, &groups) {
        if (indent)
            output_printf(output, "[%s]\n", (const char *)titles.buffer.items + titled->title);
        write_list(binary, titled->group.ranges, titled->group.branches, indent, output);
        write_list(binary, titled->group.branches, titled->group.end, indent, output);
    }
    return NULL;
}
