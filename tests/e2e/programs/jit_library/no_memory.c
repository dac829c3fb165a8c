/* Lets each allocation and mapping fail in turn, those inside libc too, and checks that the call
 * reports it and leaks nothing. Prints how many there were. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <perfloom/jit.h>

void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);

static long countdown = -1, live;

static bool fails(void)
{
    errno = ENOMEM;
    return countdown-- == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *realloc(void *memory, size_t size)
{
    if (fails())
        return NULL;
    live += !memory;
    return __libc_realloc(memory, size);
}

void *malloc(size_t size)
{
    return realloc(NULL, size);
}

void *calloc(size_t count, size_t size)
{
    void *memory = malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void free(void *memory)
{
    live -= memory != NULL;
    __libc_free(memory);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    if (fails())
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

static int use_everything(void)
{
    static char name[2000];
    memset(name, 'x', sizeof name - 1);
    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_BOTH, 0, "."};
    struct perfloom_jit_function function = {
        .struct_size = sizeof function, .name = name, .code = name, .code_size = 1};
    struct perfloom_jit *jit, *batch = NULL;
    struct perfloom_error error = {0};
    size_t size;
    if (!perfloom_jit_open(&options, &jit, &error) && !perfloom_jit_batch_open(&batch, &error) &&
        !perfloom_jit_load(batch, &function, &error)) {
        const void *bytes = perfloom_jit_batch_bytes(batch, &size);
        perfloom_jit_batch_apply(jit, bytes, size, &error);
    }
    perfloom_jit_close(batch);
    perfloom_jit_close(jit);
    return error.code;
}

static int lowest_free_descriptor(void)
{
    int fd = dup(0);
    close(fd);
    return fd;
}

int main(void)
{
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    long live_before = live, reported = 0;
    int descriptor = lowest_free_descriptor();
    for (long failing = 0;; failing++) {
        countdown = failing;
        int code = use_everything();
        if (live != live_before || lowest_free_descriptor() != descriptor)
            errx(1, "a leak after failure %ld", failing);
        if (code && code != ENOMEM)
            errx(1, "failure %ld gave error %d", failing, code);
        if (countdown >= 0)
            return dprintf(STDOUT_FILENO, "%ld\n", reported) < 0 || code;
        reported += code == ENOMEM;
    }
}
