/* What every file of the library starts with. The folder stands alone so that it can be copied
 * into another project; names that cross its files start with plj_. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <perfloom/jit.h>

#ifdef __GNUC__
#define PLJ_PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1), cold))
#else
#define PLJ_PRINTF_LIKE(index)
#endif

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure_ = (call);                                                                     \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* Both fill `error`, which may be NULL, and return `code`. The second adds the code's own text. */
int plj_fail(struct perfloom_error *error, int code, const char *format, ...) PLJ_PRINTF_LIKE(3);
int plj_fail_system(struct perfloom_error *error, int code, const char *format, ...)
    PLJ_PRINTF_LIKE(3);

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two)
{
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}
