/* How text meant for people may look. All zeros is plain text of any width. */
#pragma once

#include "base/output.h"

struct text_style {
    bool has_color;
    unsigned width; /* of the terminal, or 0 */
};

enum text_color {
    COLOR_PLAIN = 0,
    COLOR_BOLD = 1,
    COLOR_FAINT = 2,
    COLOR_RED = 31,
    COLOR_GREEN = 32,
    COLOR_YELLOW = 33,
    COLOR_CYAN = 36,
};

/* Holds until COLOR_PLAIN. */
void output_color(struct output *output, const struct text_style *style, enum text_color color);
/* The columns that text takes once it is escaped. East Asian characters and emoji take two. */
size_t text_width(const char *text);
/* The width for output_fitted() of a line's rest: never uselessly small, and 0 without a limit. */
size_t text_style_room(const struct text_style *style, size_t used);
/* Escaped, and cut in the middle with "…" if it is wider than `width`. Returns its width. */
size_t output_fitted(struct output *output, const char *text, size_t width);
