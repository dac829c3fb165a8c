#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/terminal.h"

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
