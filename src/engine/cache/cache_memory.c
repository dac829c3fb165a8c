/* The process makes a memory file and maps it; perfloom opens the same file through /proc. */
#include "engine/cache/cache_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernel/injection.h"

enum { PAGE = 4096, POPULATE_STEP = 64 * 1024, ADVICE_POPULATE_WRITE = 23 };

static size_t contexts_offset(struct cache_size size)
{
    return LOOKUP_SIZE + (size_t)size.code;
}

static size_t total_size(struct cache_size size)
{
    return contexts_offset(size) + align_up(size.contexts * sizeof(struct context), PAGE);
}

struct context *cache_memory_context(const struct cache_memory *memory, size_t index)
{
    return (struct context *)(memory->local + contexts_offset(memory->size)) + index;
}

/* Just below a position-independent program, its data is within reach and the kernel puts nothing
 * else, so every other mapping lands where it would have. Any other program is reached by absolute
 * addresses, and leaves that same place empty. */
static u64 choose_place(const struct proc_maps *maps, size_t size)
{
    const u64 programs_start = 0x550000000000, programs_end = 0x570000000000, gap = 1 << 21;
    vec_for_each (mapping, &maps->mappings)
        if (mapping->start >= programs_start && mapping->start < programs_end)
            return align_down(mapping->start - size - gap, gap);
    return 0x555500000000;
}

static struct error *call(struct injection *injection, u64 number, const u64 arguments[6],
                          u64 *result)
{
    struct system_call made = {.number = number};
    memcpy(made.arguments, arguments, sizeof made.arguments);
    TRY(injection_call(injection, &made));
    if (system_call_failed(&made))
        return error_system((int)-made.result, "cannot map the code cache into process %d",
                            injection->tracee->pid);
    if (result)
        *result = (u64)made.result;
    return NULL;
}

static struct error *map_here(struct cache_memory *memory, pid_t tid, u64 remote_fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu64, tid, remote_fd);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    size_t size = total_size(memory->size);
    struct stat status;
    /* Only a memory file has seals: the program may have put another file in its place. */
    if (fd < 0 || fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &status) != 0 || status.st_size ||
        ftruncate(fd, (off_t)size) != 0)
        return error_system(errno, "cannot share the code cache through %s", path);
    void *local = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (local == MAP_FAILED)
        return error_system(errno, "cannot map the code cache");
    memory->local = local;
    memory->inode = status.st_ino;
    return NULL;
}

static struct error *map_there(struct cache_memory *memory, struct injection *injection, u64 fd,
                               u64 place)
{
    u64 size = total_size(memory->size), split = contexts_offset(memory->size);
    TRY(call(injection, CALL_MMAP, (u64[6]){place, size, PROT_READ | PROT_EXEC, MAP_SHARED, fd},
             &memory->remote));
    TRY(call(injection, CALL_MADVISE, (u64[6]){memory->remote, size, MADV_DONTFORK}, NULL));
    TRY(call(injection, CALL_MADVISE, (u64[6]){memory->remote, size, MADV_DONTDUMP}, NULL));
    return call(injection, CALL_MPROTECT,
                (u64[6]){memory->remote + split, size - split, PROT_READ | PROT_WRITE}, NULL);
}

static struct error *unmap_there(const struct cache_memory *memory, struct injection *injection)
{
    return call(injection, CALL_MUNMAP, (u64[6]){memory->remote, total_size(memory->size)}, NULL);
}

static struct error *share(struct cache_memory *memory, struct injection *injection, u64 place)
{
    u64 fd = 0;
    TRY(call(injection, CALL_MEMFD_CREATE, (u64[6]){injection->text, MFD_CLOEXEC}, &fd));
    struct error *error = map_here(memory, injection->tracee->tid, fd);
    if (!error)
        error = map_there(memory, injection, fd, place);
    if (error && memory->remote)
        error_free(unmap_there(memory, injection));
    return error_first(error, call(injection, CALL_CLOSE, (u64[6]){fd}, NULL));
}

struct error *cache_memory_map(struct cache_memory *memory, struct cache_size size,
                               struct tracee *tracee, const struct proc_maps *maps)
{
    *memory = (struct cache_memory){.size = size};
    struct injection injection;
    TRY(injection_begin(&injection, tracee, "perfloom-cache"));
    struct error *error = share(memory, &injection, choose_place(maps, total_size(size)));
    error = error_first(injection_end(&injection), error);
    if (error)
        cache_memory_close(memory);
    return error;
}

struct error *cache_memory_unmap(const struct cache_memory *memory, struct tracee *tracee)
{
    struct injection injection;
    TRY(injection_begin(&injection, tracee, ""));
    struct error *error = unmap_there(memory, &injection);
    return error_first(injection_end(&injection), error);
}

void cache_memory_close(struct cache_memory *memory)
{
    if (memory->local)
        munmap(memory->local, total_size(memory->size));
    *memory = (struct cache_memory){0};
}

bool cache_memory_is_in(const struct cache_memory *memory, const struct proc_maps *maps)
{
    const struct proc_mapping *mapping = proc_maps_find(maps, memory->remote);
    return mapping && mapping->inode == memory->inode && mapping->start == memory->remote &&
           mapping->end == memory->remote + contexts_offset(memory->size);
}

void cache_memory_release(struct cache_memory *memory)
{
    if (madvise(memory->local, total_size(memory->size), MADV_REMOVE) != 0)
        memset(memory->local, 0, LOOKUP_SIZE);
    memory->populated = 0;
}

void cache_memory_populate(struct cache_memory *memory, size_t end)
{
    for (; memory->populated < end; memory->populated += POPULATE_STEP)
        madvise(cache_memory_code(memory) + memory->populated, POPULATE_STEP,
                ADVICE_POPULATE_WRITE);
}
