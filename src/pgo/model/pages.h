/* Zeroed memory for large tables, straight from the kernel. */
#pragma once

#include <sys/mman.h>

#include "kernel/newer_abi.h"

/* A page that is read before it is written faults twice and interrupts the other threads, so a
 * table that will be used all over should be `dense`. NULL when memory runs out. */
static inline void *pages_allocate(size_t size, bool is_dense)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (is_dense ? 0 : MAP_NORESERVE), -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (is_dense) {
        madvise(pages, size, MADV_HUGEPAGE);
        madvise(pages, size, MADV_POPULATE_WRITE);
    }
    return pages;
}

static inline void pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
