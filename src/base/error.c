#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct error {
    char *message;
    char *remedy;
    int number;
    bool is_usage;
};

static const struct error no_memory = {.message = "out of memory", .number = ENOMEM};

struct error *error_no_memory(void)
{
    return (struct error *)&no_memory;
}

/* Formats "text: suffix", or the text alone. */
__attribute__((format(printf, 2, 0))) static char *
format_with_suffix(const char *suffix, const char *format, va_list arguments)
{
    char *text, *joined;
    if (vasprintf(&text, format, arguments) < 0)
        return NULL;
    if (!suffix)
        return text;
    if (asprintf(&joined, "%s: %s", text, suffix) < 0)
        joined = NULL;
    free(text);
    return joined;
}

#define FORMAT_ARGUMENTS(suffix, format)                                                           \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        char *formatted = format_with_suffix(suffix, format, arguments);                           \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })

static struct error *create(char *message, int number, bool is_usage)
{
    struct error *error = message ? malloc(sizeof *error) : NULL;
    if (!error) {
        free(message);
        return error_no_memory();
    }
    *error = (struct error){.message = message, .number = number, .is_usage = is_usage};
    return error;
}

struct error *error_new(const char *format, ...)
{
    return create(FORMAT_ARGUMENTS(NULL, format), 0, false);
}

struct error *error_system(int number, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(number, buffer, sizeof buffer);
    return create(FORMAT_ARGUMENTS(cause, format), number, false);
}

struct error *error_usage(const char *format, ...)
{
    return create(FORMAT_ARGUMENTS(NULL, format), 0, true);
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error || error == &no_memory)
        return error;
    char *message = FORMAT_ARGUMENTS(error->message, format);
    if (message) {
        free(error->message);
        error->message = message;
    }
    return error;
}

struct error *error_remedy(struct error *error, const char *format, ...)
{
    if (error && error != &no_memory && !error->remedy)
        error->remedy = FORMAT_ARGUMENTS(NULL, format);
    return error;
}

const char *error_message(const struct error *error)
{
    return error->message;
}

const char *error_remedy_text(const struct error *error)
{
    return error->remedy;
}

int error_number(const struct error *error)
{
    return error->number;
}

bool error_is_usage(const struct error *error)
{
    return error->is_usage;
}

void error_free(struct error *error)
{
    if (!error || error == &no_memory)
        return;
    free(error->message);
    free(error->remedy);
    free(error);
}
