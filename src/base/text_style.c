#include "base/text_style.h"

#include "base/escape.h"

void output_color(struct output *output, const struct text_style *style, enum text_color color)
{
    if (style->has_color)
        output_printf(output, "\x1b[%dm", color);
}

static size_t character_width(u32 character)
{
    static const struct {
        u32 first, last;
        u8 width;
    } ranges[] = {
        {0x300, 0x36f, 0},   {0x1100, 0x115f, 2}, {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2}, {0xfe00, 0xfe0f, 0},   {0xfe30, 0xfe6f, 2},
        {0xff00, 0xff60, 2}, {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i].first; i++)
        if (character <= ranges[i].last)
            return ranges[i].width;
    return 1;
}

size_t text_width(const char *text)
{
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    text += plain;
    size_t width = plain + escaped_width(text);
    while (*text) {
        u32 character;
        size_t length = utf8_decode(text, &character);
        if (length > 1)
            width = width - 1 + character_width(character);
        text += length ? length : 1;
    }
    return width;
}

size_t text_style_room(const struct text_style *style, size_t used)
{
    enum { NARROWEST = 12 };
    return style->width ? MAX(style->width, used + NARROWEST) - used : 0;
}

/* Steps over the characters of valid UTF-8 while they fit in `*room`, which it lowers. */
static const char *skip_columns(const char *text, size_t *room)
{
    for (u32 character; *text;) {
        size_t length = utf8_decode(text, &character), width = character_width(character);
        if (width > *room)
            break;
        *room -= width;
        text += length;
    }
    return text;
}

size_t output_fitted(struct output *output, const char *text, size_t width)
{
    size_t whole = text_width(text);
    if (whole <= width || !width) {
        output_escaped(output, text, NULL);
        return whole;
    }
    AUTO_OUTPUT struct output buffer = {0};
    output_escaped(&buffer, text, NULL);
    const char *escaped = output_as_text(&buffer);
    if (!escaped)
        return 0;
    size_t unused = width / 2;
    const char *cut = skip_columns(escaped, &unused);
    output_write(output, escaped, (size_t)(cut - escaped));
    output_text(output, "…");
    size_t kept = whole + 1;
    for (u32 character; kept > width; kept -= character_width(character))
        cut += utf8_decode(cut, &character);
    output_text(output, cut);
    return kept;
}
