/* The pieces that counter files and text profiles share: lines, numbers, places and contexts. */
#pragma once

#include "base/output.h"
#include "pgo/model/name_table.h"

/* Bounds the recursion over contexts and inlinees that a file can cause. */
enum { MAX_CONTEXT_DEPTH = 8192 };

/* Part of a text that has no NUL after it. */
struct span {
    const char *next, *end;
};

struct line_reader {
    const char *name;
    struct span rest;
    struct span line; /* without its end and trailing blanks */
    u64 number;
};

struct line_reader line_reader_over(const char *name, struct bytes text);
/* Moves to the next line that is neither blank nor a comment. */
bool line_reader_next(struct line_reader *reader);
/* Names the file and the line, and says what was expected there. */
MUST_CHECK struct error *line_reader_error(const struct line_reader *reader, const char *expected);

/* Refuses more than MAX_CONTEXT_DEPTH frames. `reader` is NULL for a binary file. */
MUST_CHECK struct error *check_context_depth(const struct line_reader *reader, u64 depth);

static inline size_t span_length(struct span span)
{
    return (size_t)(span.end - span.next);
}

/* These step over what they accept. */
size_t span_skip_blanks(struct span *span);
bool span_accept(struct span *span, const char *text);
bool span_number(struct span *span, unsigned base, u64 *value);
/* OFFSET[.DISCRIMINATOR] */
bool span_place(struct span *span, place *where);
/* Takes ":NUMBER" off the end. */
bool span_trailing_number(struct span *span, u64 *value);

/* Replaces `frames` with those of "main:1 @ parse:3.1 @ next". */
MUST_CHECK struct error *parse_context(const struct line_reader *reader, struct span text,
                                       struct name_table *names, u32_vec *frames);

void write_place(struct output *output, place where);
void write_name(struct output *output, const struct name_table *names, u32 name);
/* "NAME:PLACE @ " */
void write_caller(struct output *output, const struct name_table *names, u32 name, place where);
