/* Picks the command, and turns its error into a message and an exit status. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "cli/options.h"
#include "cli/terminal.h"

#define COMMAND(name) extern const struct command name##_command;
#include "commands.inc"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "commands.inc"
    NULL,
};

enum { EXIT_USAGE = 2 };

static void print_line(int fd, const char *prefix, const char *text)
{
    AUTO_OUTPUT struct output line = output_to_fd(fd, "standard error");
    output_text(&line, prefix);
    output_escaped(&line, text, NULL);
    output_char(&line, '\n');
    output_flush(&line);
    if (line.failure == ENOMEM)
        fputs("perfloom: out of memory\n", stderr);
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
    print_line(STDERR_FILENO, "perfloom: ", text);
}

static void print_warning(void *context, const char *message)
{
    print_line(terminal_message_fd(context), "perfloom: warning: ", message);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct command *const *left = a, *const *right = b;
    return COMPARE((*left)->rank, (*right)->rank);
}

static void print_overview(FILE *stream)
{
    const struct command *sorted[COUNT_OF(commands)];
    memcpy(sorted, commands, sizeof commands);
    qsort(sorted, COUNT_OF(commands) - 1, sizeof(const struct command *), compare_ranks);
    fprintf(stream, "usage: perfloom COMMAND [FLAGS]\n\n"
                    "perfloom connects Linux perf to JITs, compilers and debuggers.\n\n");
    for (const struct command **command = sorted; *command; command++)
        fprintf(stream, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fprintf(stream, "\n'perfloom COMMAND --help' lists a command's flags, with examples.\n");
}

static struct error *dispatch(const char *name, struct invocation *invocation)
{
    struct suggestion suggestion = {.typed = name};
    for (const struct command *const *command = commands; *command; command++) {
        if (same_text((*command)->name, name)) {
            invocation->command = *command;
            return (*command)->run(invocation);
        }
        suggestion_consider(&suggestion, (*command)->name);
    }
    struct error *error = error_usage("unknown command '%s'", name);
    if (suggestion.best)
        return error_remedy(error, "did you mean '%s'?", suggestion.best);
    return error_remedy(error, "'perfloom --help' lists the commands");
}

/* Started as perfloom-NAME, the program is that command. */
static struct error *run(struct invocation *invocation)
{
    const char *program = path_base(invocation->argv[0]);
    for (const struct command *const *command = commands; *command; command++)
        if (starts_with(program, "perfloom-") &&
            same_text(program + strlen("perfloom-"), (*command)->name))
            return dispatch((*command)->name, invocation);

    invocation->argc--;
    const char *name = *++invocation->argv;
    if (!name) {
        print_overview(stderr);
        invocation->exit_status = EXIT_USAGE;
    } else if (same_text(name, "help") && invocation->argv[1]) {
        char *help[] = {invocation->argv[1], "--help", NULL};
        struct invocation asked = {.argc = 2, .argv = help};
        return dispatch(help[0], &asked);
    } else if (same_text(name, "--help") || same_text(name, "-h") || same_text(name, "help")) {
        print_overview(stdout);
    } else if (same_text(name, "--version")) {
        printf("perfloom %s\n", PERFLOOM_VERSION);
    } else {
        return dispatch(name, invocation);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_USAGE;
    struct terminal terminal = terminal_detect();
    SCOPED(warnings_free)
    struct warnings warnings = {
        .emit = print_warning, .progress = terminal_show_progress, .context = &terminal};
    struct invocation invocation = {
        .argc = argc, .argv = argv, .warnings = &warnings, .terminal = &terminal};
    OWNED(error) error = run(&invocation);
    terminal_finish(&terminal);
    if (!error && fflush(stdout) != 0)
        error = error_system(errno, "cannot write standard output");
    if (!error)
        return invocation.exit_status;

    if (error_is_usage(error) && invocation.command)
        error = error_remedy(error, "see 'perfloom %s --help'", invocation.command->name);
    print_line(STDERR_FILENO, "perfloom: error: ", error_message(error));
    if (error_remedy_text(error))
        print_line(STDERR_FILENO, "perfloom: ", error_remedy_text(error));
    return error_is_usage(error) ? EXIT_USAGE : EXIT_FAILURE;
}
