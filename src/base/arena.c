#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>

enum { SMALLEST_BLOCK = 1024, LARGEST_BLOCK = 1024 * 1024 };

struct arena_block {
    struct arena_block *older;
    u64 data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = align_up(size, sizeof(u64));
    if (!arena->newest || size > arena->capacity - arena->used) {
        size_t doubled = MIN(arena->capacity * 2 + SMALLEST_BLOCK, (size_t)LARGEST_BLOCK);
        size_t capacity = MAX(size, doubled);
        struct arena_block *block = calloc(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->older = arena->newest;
        *arena = (struct arena){.newest = block, .capacity = capacity};
    }
    void *piece = (u8 *)arena->newest->data + arena->used;
    arena->used += size;
    return piece;
}

void *arena_array(struct arena *arena, size_t count, size_t item_size)
{
    size_t size;
    return __builtin_mul_overflow(count, item_size, &size) ? NULL : arena_alloc(arena, size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = size < SIZE_MAX ? arena_alloc(arena, size + 1) : NULL;
    if (copy && size)
        memcpy(copy, data, size);
    return copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){0};
}
