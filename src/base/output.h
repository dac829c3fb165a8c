/* Buffered output to a descriptor, to memory, or to a file that is replaced atomically. The first
 * failure sticks and later writes are dropped, so write freely and check output_finish().
 * All zeros is an output to memory, whose content is `buffer`. */
#pragma once

#include "base/vec.h"

struct output {
    u8_vec buffer;
    bool has_fd, owns_fd;
    int fd;
    int failure; /* an errno value */
    u64 flushed;
    const char *name;
    char *final_path;     /* while a file is waiting to be put there */
    char *temporary_path; /* NULL while that file has no name */
    /* May be NULL. Is called once, before the first write to `fd`, which it may replace. */
    void (*on_first_write)(struct output *output);
    void *context;
};

/* Borrows the descriptor and the name. */
struct output output_to_fd(int fd, const char *name);
/* An earlier file stays untouched until output_finish(). NULL and "-" are standard output, and
 * a device or pipe is written in place. Borrows the path. */
MUST_CHECK struct error *output_to_file(const char *path, struct output *output);
/* Flushes, puts the file in place, and reports the first failure. */
MUST_CHECK struct error *output_finish(struct output *output);
/* Puts the file in place now, for one that is of use while it still grows. */
MUST_CHECK struct error *output_publish(struct output *output);
/* Frees the output. A file that was not finished is removed. */
void output_close(struct output *output);
#define AUTO_OUTPUT SCOPED(output_close)

void output_flush(struct output *output);
/* The first failure so far, without flushing. */
MUST_CHECK struct error *output_check(const struct output *output);

/* How many bytes have been written. */
static inline u64 output_size(const struct output *output)
{
    return output->flushed + output->buffer.count;
}

/* What an output to memory holds. */
static inline struct bytes output_content(const struct output *output)
{
    return (struct bytes){output->buffer.items, output->buffer.count};
}

/* The same as a string that lasts until the next write; NULL if memory ran out. */
const char *output_as_text(struct output *output);

void output_write_slowly(struct output *output, const void *data, size_t size);

static inline void output_write(struct output *output, const void *data, size_t size)
{
    if (UNLIKELY(!size || size > output->buffer.capacity - output->buffer.count)) {
        output_write_slowly(output, data, size);
        return;
    }
    memcpy(output->buffer.items + output->buffer.count, data, size);
    output->buffer.count += size;
}

static inline void output_char(struct output *output, char character)
{
    output_write(output, &character, 1);
}

static inline void output_text(struct output *output, const char *text)
{
    output_write(output, text, strlen(text));
}

void output_printf(struct output *output, const char *format, ...) PRINTF_LIKE(2);
void output_repeat(struct output *output, char character, size_t count);
/* Much faster than printf. Right-aligned with blanks in `width`, which may be 0. */
void output_decimal(struct output *output, u64 value, unsigned width);
void output_hex(struct output *output, u64 value, unsigned width);

/* Little-endian binary numbers. */
static inline void output_u16(struct output *output, u16 value)
{
    output_write(output, &value, sizeof value);
}

static inline void output_u32(struct output *output, u32 value)
{
    output_write(output, &value, sizeof value);
}

static inline void output_u64(struct output *output, u64 value)
{
    output_write(output, &value, sizeof value);
}

void output_uleb(struct output *output, u64 value);
