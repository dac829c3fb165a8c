/* Writing and reading binary data, in the machine's byte order. */
#pragma once

#include "common.h"

/* Everything is encoded twice: into a sink without memory, which measures, then into its place. */
struct sink {
    unsigned char *memory;
    uint64_t size;
};

static inline void sink_patch(struct sink *sink, uint64_t offset, const void *data, size_t size)
{
    if (sink->memory && size)
        memcpy(sink->memory + offset, data, size);
}

static inline void sink_bytes(struct sink *sink, const void *data, size_t size)
{
    sink_patch(sink, sink->size, data, size);
    sink->size += size;
}

/* With its NUL. NULL is written as "". */
static inline void sink_text(struct sink *sink, const char *text)
{
    sink_bytes(sink, text ? text : "", text ? strlen(text) + 1 : 1);
}

static inline void sink_patch_u32(struct sink *sink, uint64_t offset, uint32_t value)
{
    sink_patch(sink, offset, &value, sizeof value);
}

/* A read past the end gives zero and sets `failed`: read a whole structure, then check once. */
struct source {
    const unsigned char *next, *end;
    bool failed;
};

static inline struct source source_over(const void *data, size_t size)
{
    const unsigned char *start = data ? data : (const void *)"";
    return (struct source){start, start + (data ? size : 0), false};
}

static inline size_t source_left(const struct source *source)
{
    return (size_t)(source->end - source->next);
}

static inline void source_fail(struct source *source)
{
    source->failed = true;
    source->next = source->end;
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const unsigned char *source_take(struct source *source, uint64_t size)
{
    if (size > source_left(source)) {
        source_fail(source);
        return NULL;
    }
    source->next += size;
    return source->next - size;
}

static inline const char *source_text(struct source *source)
{
    const unsigned char *end = memchr(source->next, 0, source_left(source));
    const void *text = source_take(source, end ? (uint64_t)(end - source->next) + 1 : UINT64_MAX);
    return text ? text : "";
}

#define DEFINE_NUMBER(name, type)                                                                  \
    static inline void sink_##name(struct sink *sink, type value)                                  \
    {                                                                                              \
        sink_bytes(sink, &value, sizeof value);                                                    \
    }                                                                                              \
    static inline type source_##name(struct source *source)                                        \
    {                                                                                              \
        type value = 0;                                                                            \
        const unsigned char *data = source_take(source, sizeof value);                             \
        if (data)                                                                                  \
            memcpy(&value, data, sizeof value);                                                    \
        return value;                                                                              \
    }                                                                                              \
    struct sink
DEFINE_NUMBER(u8, uint8_t);
DEFINE_NUMBER(u16, uint16_t);
DEFINE_NUMBER(u32, uint32_t);
DEFINE_NUMBER(u64, uint64_t);

/* Adds zeros until the size, counted from `start`, is a multiple of `alignment`. */
static inline void sink_pad(struct sink *sink, uint64_t start, unsigned alignment)
{
    while ((sink->size - start) % alignment)
        sink_u8(sink, 0);
}
