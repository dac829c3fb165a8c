/* The one error convention: a function that can fail returns NULL or an error that the caller
 * owns. An error says what went wrong and where, and may carry a remedy. */
#pragma once

#include "base/common.h"

struct error;

MUST_CHECK struct error *error_new(const char *format, ...) PRINTF_LIKE(1)
    __attribute__((returns_nonnull));
/* The message ends with the text of `number`, an errno value. */
MUST_CHECK struct error *error_system(int number, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
/* The user called a command wrongly: exit status 2. */
MUST_CHECK struct error *error_usage(const char *format, ...) PRINTF_LIKE(1)
    __attribute__((returns_nonnull));
/* Needs no memory itself. */
MUST_CHECK struct error *error_no_memory(void) __attribute__((returns_nonnull));

/* These two consume `error` and pass NULL through. The first remedy given stays. */
MUST_CHECK struct error *error_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);
MUST_CHECK struct error *error_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2);

const char *error_message(const struct error *error);
/* NULL when there is none. */
const char *error_remedy_text(const struct error *error);
/* The errno value behind the error, or 0. */
int error_number(const struct error *error);
bool error_is_usage(const struct error *error);

void error_free(struct error *error);
DEFINE_OWNED(error, error_free);

/* Frees the error and says whether there was one: for failures that have a fallback. */
static inline bool error_discard(struct error *error)
{
    error_free(error);
    return error != NULL;
}

/* Keeps the earlier of two errors, for work that goes on after a failure. */
MUST_CHECK static inline struct error *error_first(struct error *first, struct error *second)
{
    if (!first)
        return second;
    error_free(second);
    return first;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (UNLIKELY(failure_))                                                                    \
            return failure_;                                                                       \
    } while (0)

#define TRY_ALLOC(allocation)                                                                      \
    do {                                                                                           \
        if (UNLIKELY(!(allocation)))                                                               \
            return error_no_memory();                                                              \
    } while (0)
