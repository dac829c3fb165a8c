#include "base/text_style.h"

#include "base/escape.h"

void output_color(struct output *output, const struct text_style *style, enum text_color color)
{
    if (style->has_color)
        output_printf(output, "\x1b[%dm", color);
}

/* `text` is valid UTF-8. */
static const char *skip_characters(const char *text, size_t count)
{
    for (u32 character; count && *text; count--)
        text += utf8_decode(text, &character);
    return text;
}

size_t output_fitted(struct output *output, const char *text, size_t width)
{
    size_t whole = escaped_width(text);
    if (whole <= width || !width) {
        output_escaped(output, text, NULL);
        return whole;
    }
    AUTO_OUTPUT struct output buffer = {0};
    output_escaped(&buffer, text, NULL);
    const char *escaped = output_as_text(&buffer);
    if (!escaped)
        return 0;
    size_t head = width / 2, tail = width - head - 1;
    output_write(output, escaped, (size_t)(skip_characters(escaped, head) - escaped));
    output_text(output, "…");
    output_text(output, skip_characters(escaped, whole - tail));
    return width;
}
