#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "failing_allocator.h"

#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);

static long countdown = -1, live;

/* It does not survive a failure. Nothing else here uses libc's search trees. */
static bool is_libdw(const void *caller)
{
    Dl_info place;
    return dladdr(caller, &place) && (strstr(place.dli_fname, "libdw") ||
                                      (place.dli_sname && strstr(place.dli_sname, "tsearch")));
}

static bool fails(const void *caller)
{
    if (countdown < 0 || is_libdw(caller) || countdown-- != 0)
        return false;
    errno = ENOMEM;
    return true;
}

static void *allocate(void *memory, size_t size, const void *caller)
{
    if (fails(caller))
        return NULL;
    live += !memory;
    return __libc_realloc(memory, size);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *realloc(void *memory, size_t size)
{
    return allocate(memory, size, __builtin_return_address(0));
}

void *malloc(size_t size)
{
    return allocate(NULL, size, __builtin_return_address(0));
}

void *calloc(size_t count, size_t size)
{
    void *memory = allocate(NULL, count * size, __builtin_return_address(0));
    return memory ? memset(memory, 0, count * size) : NULL;
}

void free(void *memory)
{
    live -= memory != NULL;
    __libc_free(memory);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    if (fails(__builtin_return_address(0)))
        return MAP_FAILED;
    live++;
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

int munmap(void *address, size_t size)
{
    live--;
    return (int)syscall(SYS_munmap, address, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int lowest_free_descriptor(void)
{
    int fd = dup(0);
    close(fd);
    return fd;
}

long fail_each_allocation(int (*work)(void))
{
    long live_before = live, reported = 0;
    int descriptor = lowest_free_descriptor();
    for (long failing = 0;; failing++) {
        countdown = failing;
        int code = work();
        bool has_failed = countdown < 0;
        countdown = -1;
        if (live != live_before || lowest_free_descriptor() != descriptor)
            errx(1, "a leak after failure %ld", failing);
        if (code && (code != ENOMEM || !has_failed))
            errx(1, "failure %ld gave error %d", failing, code);
        if (!has_failed)
            return reported;
        reported += code == ENOMEM;
    }
}
