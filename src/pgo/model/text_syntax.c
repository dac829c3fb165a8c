#include "pgo/model/text_syntax.h"

#include <ctype.h>

#include "base/hex.h"

enum { EXCERPT_SIZE = 60 };

struct line_reader line_reader_over(const char *name, struct bytes text)
{
    const char *start = text.data ? (const char *)text.data : "";
    return (struct line_reader){name, {start, start + text.size}, {start, start}, 0};
}

bool line_reader_next(struct line_reader *reader)
{
    while (span_length(reader->rest)) {
        const char *newline = memchr(reader->rest.next, '\n', span_length(reader->rest));
        struct span line = {reader->rest.next, newline ? newline : reader->rest.end};
        reader->rest.next = newline ? newline + 1 : reader->rest.end;
        reader->number++;
        while (span_length(line) && isspace((u8)line.end[-1]))
            line.end--;
        reader->line = line;
        span_skip_blanks(&line);
        if (span_length(line) && *line.next != '#')
            return true;
    }
    reader->line = reader->rest;
    return false;
}

struct error *line_reader_error(const struct line_reader *reader, const char *expected)
{
    int length = (int)MIN(span_length(reader->line), (size_t)EXCERPT_SIZE);
    if (!length)
        return error_new("%s:%" PRIu64 ": the file ends where %s should follow", reader->name,
                         reader->number, expected);
    return error_new("%s:%" PRIu64 ": expected %s, not '%.*s'", reader->name, reader->number,
                     expected, length, reader->line.next);
}

struct error *check_context_depth(const struct line_reader *reader, u64 depth)
{
    if (depth <= MAX_CONTEXT_DEPTH)
        return NULL;
    struct error *error =
        error_remedy(error_new("calls are nested more than %d deep", MAX_CONTEXT_DEPTH),
                     "make the file with --csprof-max-context-depth");
    return reader ? error_context(error, "%s:%" PRIu64, reader->name, reader->number) : error;
}

size_t span_skip_blanks(struct span *span)
{
    const char *start = span->next;
    while (span->next < span->end && (*span->next == ' ' || *span->next == '\t'))
        span->next++;
    return (size_t)(span->next - start);
}

bool span_accept(struct span *span, const char *text)
{
    size_t length = strlen(text);
    bool found = span_length(*span) >= length && memcmp(span->next, text, length) == 0;
    span->next += found ? length : 0;
    return found;
}

bool span_number(struct span *span, unsigned base, u64 *value)
{
    const char *start = span->next;
    for (*value = 0; span->next < span->end && (unsigned)hex_value(*span->next) < base;
         span->next++)
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, (unsigned)hex_value(*span->next), value))
            return false;
    return span->next != start;
}

bool span_place(struct span *span, place *where)
{
    u64 offset, discriminator = 0;
    if (!span_number(span, 10, &offset) ||
        (span_accept(span, ".") && !span_number(span, 10, &discriminator)))
        return false;
    *where = place_at((u32)offset, (u32)discriminator);
    return offset <= UINT32_MAX && discriminator <= UINT32_MAX;
}

bool span_trailing_number(struct span *span, u64 *value)
{
    const char *colon = memrchr(span->next, ':', span_length(*span));
    if (!colon)
        return false;
    struct span digits = {colon + 1, span->end};
    span->end = colon;
    return span_number(&digits, 10, value) && !span_length(digits);
}

/* A name may hold colons itself, so the place is what follows the last one. */
static bool take_place(struct span *frame, place *where)
{
    const char *colon = memrchr(frame->next, ':', span_length(*frame));
    struct span digits = {colon ? colon + 1 : frame->end, frame->end};
    if (!span_place(&digits, where) || span_length(digits))
        return false;
    frame->end = colon;
    return true;
}

struct error *parse_context(const struct line_reader *reader, struct span text,
                            struct name_table *names, u32_vec *frames)
{
    for (frames->count = 0; span_length(text);) {
        const char *separator = memmem(text.next, span_length(text), " @ ", 3);
        struct span part = {text.next, separator ? separator : text.end};
        text.next = separator ? separator + 3 : text.end;
        place where = 0;
        bool has_place = take_place(&part, &where);
        TRY(check_context_depth(reader, frames->count + 1));
        if ((separator && !has_place) || !span_length(part))
            return line_reader_error(reader, "a context such as [main:1 @ parse]");
        u32 name, frame;
        TRY(name_table_add(names, part.next, span_length(part), &name));
        TRY(name_table_add_frame(names, name, separator ? where : 0, &frame));
        TRY(vec_push(frames, frame));
    }
    return NULL;
}

void write_place(struct output *output, place where)
{
    output_decimal(output, place_offset(where), 0);
    if (place_discriminator(where)) {
        output_char(output, '.');
        output_decimal(output, place_discriminator(where), 0);
    }
}

void write_name(struct output *output, const struct name_table *names, u32 name)
{
    struct bytes text = names->texts.strings.items[name];
    output_write(output, text.data, text.size);
}

void write_caller(struct output *output, const struct name_table *names, u32 name, place where)
{
    write_name(output, names, name);
    output_char(output, ':');
    write_place(output, where);
    output_text(output, " @ ");
}
