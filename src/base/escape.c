#include "base/escape.h"

size_t utf8_decode(const char *text, u32 *character)
{
    static const u32 smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const u8 *bytes = (const u8 *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    u32 value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *character = value;
    return length;
}

/* C0 and C1 controls, line separators and bidirectional overrides. */
static bool is_control(u32 character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the character at `text` if it may be shown as it is, or 0. */
static inline size_t printable_length(const char *text, const char *also)
{
    if (LIKELY(!also && *text >= ' ' && *text <= '~'))
        return 1;
    u32 character;
    size_t length = utf8_decode(text, &character);
    if (is_control(character) || (also && length == 1 && strchr(also, *text)))
        return 0;
    return length;
}

/* Writes up to the first character that needs an escape, and returns where that is. */
static const char *write_printable(struct output *output, const char *text, const char *also)
{
    const char *end = text;
    for (size_t length; (length = printable_length(end, also));)
        end += length;
    output_write(output, text, (size_t)(end - text));
    return end;
}

void output_escaped(struct output *output, const char *text, const char *also)
{
    while (*(text = write_printable(output, text, also)))
        output_printf(output, "\\x%02x", (u8)*text++);
}

size_t escaped_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        size_t length = printable_length(text, NULL);
        width += length ? 1 : strlen("\\xNN");
        text += length ? length : 1;
    }
    return width;
}

void output_json_string(struct output *output, const char *text)
{
    output_char(output, '"');
    while (*(text = write_printable(output, text, "\"\\<"))) {
        u32 character;
        size_t length = utf8_decode(text, &character);
        if (!length)
            output_printf(output, "\\\\x%02x", (u8)*text);
        else if (character == '"' || character == '\\')
            output_printf(output, "\\%c", *text);
        else
            output_printf(output, "\\u%04x", character);
        text += length ? length : 1;
    }
    output_char(output, '"');
}
