/* Text from a profiled program stays text: whatever could steer a terminal or end a string is
 * written as an escape. */
#pragma once

#include "base/output.h"

/* The length of the valid UTF-8 character at `text`, or 0. */
size_t utf8_decode(const char *text, u32 *character);

/* For terminals and line-based formats. Control characters, marks that reorder text, invalid UTF-8
 * and each character of `also` (which may be NULL) become \xNN. */
void output_escaped(struct output *output, const char *text, const char *also);
/* How many characters output_escaped() writes when `also` is NULL. */
size_t escaped_width(const char *text);

/* A quoted JSON string that is also safe inside an HTML script element. A byte of invalid UTF-8
 * becomes the four characters \xNN. */
void output_json_string(struct output *output, const char *text);
