/* A JIT that knows only GDB's interface. */
#pragma once

#include <stdint.h>

struct entry {
    struct entry *next, *previous;
    char *image;
    uint64_t size;
    int (*code)(void);
};

enum { LARGEST = 1 << 16 };

struct entry *engine_compile(const char *path);
void engine_free(struct entry *entry);
