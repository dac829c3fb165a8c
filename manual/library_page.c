/* A library's man page, from its header. The header's first comment becomes the description, a
 * comment between dashes a heading, and any other the text under the declaration after it. */
#include "manual.h"
#include "roff.h"

#define EXPORT_MARK "PERFLOOM_API "
#define HEADING_MARK "/* ---- "

/* Ends the text at `end`, and moves `*rest` past that. */
static char *take_until(char **rest, const char *end)
{
    char *text = *rest, *found = strstr(text, end);
    *rest = found ? found + strlen(end) : text + strlen(text);
    if (found)
        *found = '\0';
    return text;
}

static void write_comment(char *comment, const char *new_paragraph, struct output *output)
{
    while (*comment) {
        const char *line = take_until(&comment, "\n");
        line += strspn(line, "/* ");
        if (*line)
            roff_line(output, line);
        else
            output_text(output, new_paragraph);
    }
}

/* A prototype's later lines were aligned with a first one that had the mark. */
static void write_declaration(char *code, struct output *output)
{
    size_t indent = starts_with(code, EXPORT_MARK) ? strlen(EXPORT_MARK) : 0;
    output_text(output, ".PP\n.EX\n");
    for (bool is_first = true; *code; is_first = false) {
        const char *line = take_until(&code, "\n");
        roff_line(output, line + (is_first ? indent : MIN(indent, strspn(line, " "))));
    }
    output_text(output, ".EE\n");
}

static struct error *write_entry(char **rest, text_vec *functions, struct output *output)
{
    char *comment = starts_with(*rest, "/*") ? take_until(rest, " */\n") : NULL;
    const char *brace = memchr(*rest, '{', strcspn(*rest, "\n"));
    char *code = *rest, *end = strstr(code, brace ? "\n};\n" : ";\n");
    if (!end)
        return error_new("cannot find the end of the declaration '%.40s'", code);
    *rest = strchr(end, ';') + 1;
    take_until(rest, "\n");
    bool is_function = starts_with(code, EXPORT_MARK);
    write_declaration(code, output);
    if (comment) {
        output_text(output, ".IP \"\" 4\n");
        write_comment(comment, ".IP\n", output);
    }
    if (!is_function)
        return NULL;
    const char *head = take_until(&code, "(");
    const char *name = strrchr(head, ' ');
    return vec_push(functions, name + strspn(name, " *"));
}

struct error *man_write_library(const char *name, char *header, text_vec *functions,
                                struct output *output)
{
    char *rest = header;
    take_until(&rest, ": ");
    char *summary = take_until(&rest, ".\n");
    roff_start(output, "LIBPERFLOOM-", name, 3);
    output_printf(output, "libperfloom\\-%s \\- ", name);
    write_comment(summary, "", output);
    output_printf(output,
                  ".SH SYNOPSIS\n.B #include <perfloom/%s.h>\n.PP\nCompile and link with\n"
                  ".BR \"pkg\\-config \\-\\-cflags \\-\\-libs perfloom\\-%s\" .\n.SH DESCRIPTION\n",
                  name, name);
    write_comment(take_until(&rest, " */\n"), ".PP\n", output);

    take_until(&rest, "extern \"C\" {\n#endif\n");
    while (rest += strspn(rest, "\n"), *rest && *rest != '#') {
        if (starts_with(rest, HEADING_MARK))
            output_printf(output, ".SS %s\n", take_until(&rest, " ---- */") + strlen(HEADING_MARK));
        else
            TRY(write_entry(&rest, functions, output));
    }
    output_text(output, ".SH SEE ALSO\n.BR perfloom (1)\n");
    return functions->count ? NULL : error_new("%s.h declares no function", name);
}
