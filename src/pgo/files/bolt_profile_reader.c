#include "base/text_form.h"
#include "pgo/files/bolt_profile.h"
#include "pgo/model/text_syntax.h"

enum { NO_SYMBOL = 0, LAST_KIND_OF_CODE = 2 }; /* the later kinds are of loads */

struct bolt_location {
    u64 kind, offset;
    struct span name;
};

static bool read_location(struct span *text, struct bolt_location *location)
{
    if (!span_number(text, 10, &location->kind) || !span_accept(text, " "))
        return false;
    location->name.next = text->next;
    while (span_length(*text) && *text->next != ' ')
        text->next += *text->next == '\\' && span_length(*text) > 1 ? 2 : 1;
    location->name.end = text->next;
    return span_accept(text, " ") && span_number(text, 16, &location->offset) &&
           span_accept(text, " ");
}

static bool is_same_name(struct span a, struct span b)
{
    return span_length(a) == span_length(b) && memcmp(a.next, b.next, span_length(a)) == 0;
}

static struct error *parse_line(struct sample_profile *profile, const struct line_reader *lines,
                                struct bolt_headings *headings)
{
    struct span text = lines->line;
    headings->is_translated |= span_accept(&text, "boltedcollection");
    headings->lacks_branches |= span_accept(&text, "no_lbr");
    if (text.next != lines->line.next)
        return NULL;
    struct bolt_location from, to = {0};
    u64 mispredictions, count;
    bool is_whole = read_location(&text, &from);
    if (is_whole && from.kind > LAST_KIND_OF_CODE)
        return NULL;
    if (!headings->lacks_branches)
        is_whole = is_whole && read_location(&text, &to) &&
                   span_number(&text, 10, &mispredictions) && span_accept(&text, " ");
    if (!is_whole || !span_number(&text, 10, &count) || span_length(text))
        return line_reader_error(lines, "a line of BOLT's profile");
    if (from.kind == NO_SYMBOL)
        return NULL;
    u32 name;
    TRY(name_table_add(profile->names, from.name.next, span_length(from.name), &name));
    struct function_samples *samples;
    TRY_ALLOC(samples = top_level_samples(profile, name));
    count_add(&samples->total, count);
    bool stays = to.kind != NO_SYMBOL && is_same_name(from.name, to.name);
    return samples_add_body(profile, samples,
                            place_at((u32)from.offset, stays ? (u32)to.offset : BOLT_ELSEWHERE),
                            count);
}

bool profile_is_for_bolt(struct bytes text)
{
    if (error_discard(text_form_accept("", &text)))
        return false;
    struct line_reader lines = line_reader_over("", text);
    line_reader_next(&lines);
    struct span line = lines.line;
    if (span_accept(&line, "boltedcollection") || span_accept(&line, "no_lbr"))
        return !span_length(line) || *line.next == ' ';
    return read_location(&line, &(struct bolt_location){0});
}

struct error *bolt_profile_parse(struct sample_profile *profile, const char *name,
                                 struct bytes text, struct bolt_headings *headings)
{
    TRY(text_form_accept(name, &text));
    TRY(sample_profile_start_filling(profile));
    struct error *error = NULL;
    for (struct line_reader lines = line_reader_over(name, text);
         !error && line_reader_next(&lines);)
        error = parse_line(profile, &lines, headings);
    sample_profile_end_filling(profile);
    return error;
}
