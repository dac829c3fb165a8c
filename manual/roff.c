#include "roff.h"

#include <ctype.h>

void roff_start(struct output *output, const char *prefix, const char *name, int section)
{
    output_printf(output, ".TH %s", prefix);
    for (; *name; name++)
        output_char(output, (char)toupper((u8)*name));
    output_printf(output,
                  " %d \"\" \"perfloom " PERFLOOM_VERSION "\"\n.nr HY 0\n.nh\n.ad l\n.SH NAME\n",
                  section);
}

/* Left alone, dashes and quotes become typographic ones, which no shell takes. */
static const char *escape_of(char character)
{
    switch (character) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '`':
        return "\\(ga";
    default:
        return NULL;
    }
}

void roff_text(struct output *output, const char *text)
{
    for (const char *next = text; *next; next++) {
        if (*next == '.' && (next == text || next[-1] == '\n'))
            output_text(output, "\\&");
        if (escape_of(*next))
            output_text(output, escape_of(*next));
        else
            output_char(output, *next);
    }
}

void roff_line(struct output *output, const char *text)
{
    roff_text(output, text);
    if (!ends_with(text, "\n"))
        output_char(output, '\n');
}
