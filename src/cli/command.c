#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/terminal.h"

#define COMMAND(name) extern const struct command name##_command;
#include "commands.inc"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "commands.inc"
};

const struct command *command_after(const struct command *previous)
{
    const struct command *next = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if ((!previous || commands[i]->rank > previous->rank) &&
            (!next || commands[i]->rank < next->rank))
            next = commands[i];
    return next;
}

void say(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* A progress bar may be on the line. */
    if (terminal_is_interactive())
        terminal_clear_line();
    terminal_print_line(STDERR_FILENO, "perfloom: ", text);
}
