/* Fills in the caller's error. */
#include "common.h"

#include <stdarg.h>
#include <stdio.h>

static void describe(struct perfloom_error *error, int code, const char *format, va_list arguments)
{
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    /* It may quote a function's name, and the host will print it. */
    for (char *character = error->message; *character; character++)
        if ((unsigned char)*character < ' ' || *character == 0x7f)
            *character = '?';
}

int plj_fail(struct perfloom_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error)
        describe(error, code, format, arguments);
    va_end(arguments);
    return code;
}

int plj_fail_system(struct perfloom_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error) {
        describe(error, code, format, arguments);
        size_t length = strlen(error->message);
        snprintf(error->message + length, sizeof error->message - length, ": %s", strerror(code));
    }
    va_end(arguments);
    return code;
}
