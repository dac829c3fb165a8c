/* LLVM's text profile:
 *
 *     NAME:TOTAL:HEAD                   or [CONTEXT]:TOTAL:HEAD
 *      PLACE: COUNT [CALLEE:COUNT]...
 *      PLACE: INLINEE:TOTAL             and its lines, one blank deeper
 *      !CFGChecksum: NUMBER
 *      !Attributes: NUMBER
 */
#include "base/text_form.h"
#include "pgo/files/profile_formats.h"
#include "pgo/model/text_syntax.h"

struct text_writer {
    const struct sample_profile *profile;
    struct output *output;
    call_target_vec targets;
};

static void write_counted_name(struct text_writer *writer, u32 name, u64 count)
{
    write_name(writer->output, writer->profile->names, name);
    output_char(writer->output, ':');
    output_decimal(writer->output, count, 0);
}

static void start_line(struct output *output, size_t depth, place where)
{
    output_repeat(output, ' ', depth);
    write_place(output, where);
    output_text(output, ": ");
}

static void write_metadata(struct output *output, size_t depth, const char *label, u64 value)
{
    output_repeat(output, ' ', depth);
    output_text(output, label);
    output_decimal(output, value, 0);
    output_char(output, '\n');
}

static struct error *write_samples(struct text_writer *writer,
                                   const struct function_samples *samples, size_t depth)
{
    struct output *output = writer->output;
    vec_for_each (body, &samples->body) {
        start_line(output, depth, body->where);
        output_decimal(output, body->count, 0);
        TRY(samples_targets_at(writer->profile->names, samples, body->where, &writer->targets));
        vec_for_each (target, &writer->targets) {
            output_char(output, ' ');
            write_counted_name(writer, target->name, target->count);
        }
        output_char(output, '\n');
    }
    vec_for_each (inlinee, &samples->inlinees) {
        start_line(output, depth, inlinee->where);
        write_counted_name(writer, inlinee->samples->name, inlinee->samples->total);
        output_char(output, '\n');
        TRY(write_samples(writer, inlinee->samples, depth + 1));
    }
    if (writer->profile->has_probes)
        write_metadata(output, depth, "!CFGChecksum: ", samples->checksum);
    if (samples->attributes)
        write_metadata(output, depth, "!Attributes: ", samples->attributes);
    return NULL;
}

static void write_callers(struct text_writer *writer, const struct context_node *node)
{
    if (!node->parent->parent)
        return;
    write_callers(writer, node->parent);
    write_caller(writer->output, writer->profile->names, node->parent->name, node->call);
}

static struct error *write_function(struct text_writer *writer, const struct context_node *node)
{
    struct output *output = writer->output;
    if (writer->profile->has_contexts) {
        output_char(output, '[');
        write_callers(writer, node);
    }
    write_name(output, writer->profile->names, node->name);
    output_text(output, writer->profile->has_contexts ? "]:" : ":");
    output_decimal(output, node->samples->total, 0);
    write_metadata(output, 0, ":", node->samples->head);
    return write_samples(writer, node->samples, 1);
}

struct error *profile_write_text(const struct sample_profile *profile, struct output *output)
{
    AUTO_VEC context_vec nodes = {0};
    AUTO_VEC u32_vec order = {0};
    TRY(profile_sorted_contexts(profile, &nodes));
    TRY(profile_order_by_total(&nodes, &order));
    struct text_writer writer = {profile, .output = output};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < order.count; i++)
        error = write_function(&writer, nodes.items[order.items[i]]);
    vec_free(&writer.targets);
    return error;
}

struct profile_parser {
    struct sample_profile *profile;
    struct line_reader lines;
    VEC(struct function_samples *) open; /* the function, and the inlinees around this line */
    u32_vec frames;
};

static struct error *add_name(struct profile_parser *parser, struct span text, u32 *name)
{
    return name_table_add(parser->profile->names, text.next, span_length(text), name);
}

static struct error *find_function(struct profile_parser *parser, struct span title,
                                   struct function_samples **samples)
{
    struct sample_profile *profile = parser->profile;
    bool has_context = span_length(title) > 2 && title.end[-1] == ']' && span_accept(&title, "[");
    if (profile->root.children.count && has_context != profile->has_contexts)
        return line_reader_error(&parser->lines, "that all functions have contexts, or none");
    profile->has_contexts = has_context;
    if (has_context) {
        title.end--;
        TRY(parse_context(&parser->lines, title, profile->names, &parser->frames));
        *samples = context_samples(
            profile, context_of_frames(profile, parser->frames.items, parser->frames.count));
    } else {
        u32 name;
        TRY(add_name(parser, title, &name));
        *samples = top_level_samples(profile, name);
    }
    return *samples ? NULL : error_no_memory();
}

static struct error *parse_function(struct profile_parser *parser, struct span text)
{
    u64 head, total;
    if (!span_trailing_number(&text, &head) || !span_trailing_number(&text, &total) ||
        !span_length(text))
        return line_reader_error(&parser->lines, "NAME:TOTAL:HEAD");
    struct function_samples *samples = NULL;
    TRY(find_function(parser, text, &samples));
    count_add(&samples->total, total);
    count_add(&samples->head, head);
    parser->open.count = 0;
    return vec_push(&parser->open, samples);
}

static struct error *parse_metadata(struct profile_parser *parser, struct function_samples *samples,
                                    struct span text)
{
    if (span_accept(&text, "!Flat"))
        return NULL;
    bool is_checksum = span_accept(&text, "!CFGChecksum:");
    bool is_known = is_checksum || span_accept(&text, "!Attributes:");
    span_skip_blanks(&text);
    u64 value;
    if (!is_known || !span_number(&text, 10, &value) || span_length(text))
        return line_reader_error(&parser->lines, "!CFGChecksum: or !Attributes: and a number");
    if (is_checksum) {
        samples->checksum = value;
        parser->profile->has_probes |= parser->open.count == 1;
    } else {
        samples->attributes = (u8)value;
        parser->profile->is_preinlined |= (value & SHOULD_BE_INLINED) != 0;
    }
    return NULL;
}

/* Names may hold blanks and colons, so one ends at the first colon with a whole number after it. */
static bool take_target(struct span *text, struct span *name, u64 *count)
{
    for (const char *colon = text->next;
         (colon = memchr(colon, ':', (size_t)(text->end - colon)));) {
        struct span rest = {++colon, text->end};
        if (span_number(&rest, 10, count) && (!span_length(rest) || *rest.next == ' ')) {
            *name = (struct span){text->next, colon - 1};
            *text = rest;
            return span_length(*name);
        }
    }
    return false;
}

static struct error *parse_body(struct profile_parser *parser, struct function_samples *samples,
                                place where, struct span text)
{
    u64 count;
    if (!span_number(&text, 10, &count))
        return line_reader_error(&parser->lines, "a count");
    TRY(samples_add_body(parser->profile, samples, where, count));
    while (span_length(text)) {
        struct span callee;
        u32 name;
        if (!span_skip_blanks(&text) || !take_target(&text, &callee, &count))
            return line_reader_error(&parser->lines, "PLACE: COUNT CALLEE:COUNT...");
        TRY(add_name(parser, callee, &name));
        TRY(samples_add_target(parser->profile, samples, where, name, count));
    }
    return NULL;
}

/* The names in a profile that was converted from MD5 are numbers. */
static bool is_count(struct span text)
{
    u64 count;
    return span_number(&text, 10, &count) && (!span_length(text) || *text.next == ' ');
}

static struct error *parse_inner_line(struct profile_parser *parser, struct span text)
{
    struct function_samples *samples = *vec_last(&parser->open);
    if (*text.next == '!')
        return parse_metadata(parser, samples, text);
    place where;
    if (!span_place(&text, &where) || !span_accept(&text, ":") || !span_skip_blanks(&text))
        return line_reader_error(&parser->lines, "OFFSET[.DISCRIMINATOR]: and a count or a name");
    if (span_accept(&text, "vtables "))
        return error_new("%s:%" PRIu64 ": vtable counts are not supported", parser->lines.name,
                         parser->lines.number);
    if (is_count(text))
        return parse_body(parser, samples, where, text);
    u64 total;
    u32 name;
    TRY(check_context_depth(&parser->lines, parser->open.count + 1));
    if (!span_trailing_number(&text, &total))
        return line_reader_error(&parser->lines, "PLACE: INLINEE:TOTAL");
    TRY(add_name(parser, text, &name));
    TRY_ALLOC(samples = samples_inlinee(parser->profile, samples, where, name));
    count_add(&samples->total, total);
    return vec_push(&parser->open, samples);
}

static struct error *parse_line(struct profile_parser *parser)
{
    struct span text = parser->lines.line;
    size_t depth = span_skip_blanks(&text);
    if (!depth || !parser->open.count)
        return parse_function(parser, text);
    parser->open.count = MIN(parser->open.count, depth);
    return parse_inner_line(parser, text);
}

struct error *profile_parse_text(struct sample_profile *profile, const char *name,
                                 struct bytes text)
{
    TRY(text_form_accept(name, &text));
    TRY(sample_profile_start_filling(profile));
    struct profile_parser parser = {profile, .lines = line_reader_over(name, text)};
    struct error *error = NULL;
    while (!error && line_reader_next(&parser.lines))
        error = parse_line(&parser);
    sample_profile_end_filling(profile);
    vec_free(&parser.open);
    vec_free(&parser.frames);
    return error;
}
