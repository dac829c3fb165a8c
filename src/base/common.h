/* Short integer names and the few macros that every file uses. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;

/* Borrowed bytes. */
struct bytes {
    const u8 *data;
    size_t size;
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* These evaluate an argument twice. */
#undef MIN
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Calls `function(&variable)` when the variable leaves its scope. */
#define SCOPED(function) __attribute__((cleanup(function)))

/* After DEFINE_OWNED(thing, thing_close), `OWNED(thing) t = NULL;` closes itself. */
#define DEFINE_OWNED(tag, destroy)                                                                 \
    static inline void tag##_release_owned(struct tag **owned)                                     \
    {                                                                                              \
        if (*owned)                                                                                \
            destroy(*owned);                                                                       \
    }                                                                                              \
    struct tag
#define OWNED(tag) SCOPED(tag##_release_owned) struct tag *

static inline void free_owned(void *pointer_to_pointer)
{
    void *pointer;
    memcpy(&pointer, pointer_to_pointer, sizeof pointer);
    free(pointer);
}
#define AUTO_FREE SCOPED(free_owned)

/* Moves a pointer out of a scoped variable. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

/* `alignment` is a power of two. */
static inline u64 align_up(u64 value, u64 alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline u64 align_down(u64 value, u64 alignment)
{
    return value & ~(alignment - 1);
}

/* Whether [offset, offset + length) lies within `size`, without overflow. */
static inline bool range_fits(u64 offset, u64 length, u64 size)
{
    return offset <= size && length <= size - offset;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static inline bool same_text(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}
