#include "engine/replay/recorder/mappings.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/cache/call_effects.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/layout.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/objects.h"
#include "engine/replay/recorded/snapshot.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/turns.h"

enum { ADVICE_WIPE_ON_FORK = 18, ADVICE_KEEP_ON_FORK, ADVICE_DISCARD_LOCKED = 24 };
enum { ADVICE_GUARD = 102, MAPS_DROPPABLE = 8, MAPS_UNLESS_TAKEN = 0x100000, REMAP_KEEPS_OLD = 4 };
enum { PROTECTIONS = PROT_READ | PROT_WRITE | PROT_EXEC };

static bool is_shared_kind(u64 flags)
{
    return (flags & MAP_TYPE) == MAP_SHARED || (flags & MAP_TYPE) == MAP_SHARED_VALIDATE;
}

struct mapped_file {
    char link[64];
    struct stat status;
    bool is_writable; /* through that descriptor */
};

static bool look_at_file(pid_t tid, const struct system_call *call, struct mapped_file *file)
{
    snprintf(file->link, sizeof file->link, "/proc/%d/fd/%d", tid, (int)call->arguments[4]);
    file->is_writable = lstat(file->link, &file->status) == 0 && (file->status.st_mode & S_IWUSR);
    return stat(file->link, &file->status) == 0;
}

static bool touches_cache(const struct recorded_space *space, u64 address, u64 size)
{
    struct memory_range own = recorded_cache_range(space);
    return address % PAGE_BYTES == 0 && address < own.address + own.size &&
           (own.address < address || own.address - address < size);
}

static bool needs_cache_gone(const struct recorded_space *space, const struct system_call *call)
{
    const u64 *arguments = call->arguments;
    switch (call->number) {
    case SYS_mmap:
        return (arguments[3] & (MAP_FIXED | MAPS_UNLESS_TAKEN)) &&
               touches_cache(space, arguments[0], arguments[1]);
    case SYS_mremap:
        if ((arguments[3] & MREMAP_FIXED) && touches_cache(space, arguments[4], arguments[2]))
            return true;
        /* fall through */
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
        return touches_cache(space, arguments[0], arguments[1]);
    default:
        return false;
    }
}

static struct error *prepare_sharing(struct recorded_thread *thread, const struct system_call *call,
                                     bool *is_ready)
{
    struct recorder *recorder = thread->recorder;
    struct mapped_file file;
    bool shares = call->number == SYS_shmat;
    if (call->number == SYS_mmap && (call->arguments[3] & MAP_ANONYMOUS)) {
        shares = is_shared_kind(call->arguments[3]);
    } else if (call->number == SYS_mmap && look_at_file(thread->tracee->tid, call, &file)) {
        struct mapped_object *object =
            objects_find(recorder, file.status.st_dev, file.status.st_ino);
        shares = (is_shared_kind(call->arguments[3]) && file.is_writable) ||
                 (object && object->is_shared);
        if (shares && object)
            TRY(object_share(recorder, object, is_ready));
    }
    if (shares)
        TRY(turn_share(recorder, thread->space));
    *is_ready &= !thread->space->must_share;
    return NULL;
}

struct error *mappings_prepare(struct recorded_thread *thread, const struct system_call *call,
                               bool *is_ready)
{
    struct recorded_space *space = thread->space;
    TRY(prepare_sharing(thread, call, is_ready));
    if (call->number ==
        SYS_mlockall) { /* which would count the cache against the program's limit */
        space->locks_memory = true;
        bool can_return =
            !confinement_has_seccomp(&space->confinement) && !space->confinement.dispatches;
        return can_return ? space_drop_cache(thread) : NULL;
    }
    if (call->number == SYS_shmdt) /* which does not say how much it takes away */
        TRY(proc_maps_read(thread->tracee->tid, &thread->call.before));
    if (!needs_cache_gone(space, call))
        return NULL;
    space->shuns_scratch = true;
    *is_ready &= !space->scratch.count;
    if (space->scratch.count)
        return space_interrupt(thread->recorder, space, true);
    struct error *error = space_drop_cache(thread);
    if (tracee_vanished(error))
        return error;
    thread->refusal = error;
    return NULL;
}

/* The kernel could take pages that are given MADV_FREE at any moment, or never. */
void mappings_adjust(const struct recorded_thread *thread, struct system_call *call)
{
    struct proc_mapping mapping;
    char path[PATH_MAX];
    u64 address = call->arguments[0];
    if (call->number != SYS_madvise || (u32)call->arguments[2] != MADV_FREE)
        return;
    if (any_mapping_query(recorded_files(thread->space)->maps, address, &mapping, path) != 0)
        call->arguments[2] = MADV_NORMAL;
    else if (!mapping.inode) /* or else it fails */
        call->arguments[2] =
            call->arguments[1] <= mapping.end - address ? MADV_DONTNEED : MADV_NORMAL;
}

static u64 protection_of(const struct recorded_space *space, u64 asked)
{
    return (asked & PROTECTIONS) |
           (space->runs_what_it_reads && (asked & PROT_READ) ? PROT_EXEC : 0);
}

static struct error *log_file_mapping(struct recorded_thread *thread,
                                      const struct system_call *call, struct item map)
{
    struct recorder *recorder = thread->recorder;
    struct mapped_file file;
    char path[PATH_MAX] = "";
    bool is_shared = is_shared_kind(call->arguments[3]);
    bool is_seen = look_at_file(thread->tracee->tid, call, &file);
    if (is_seen && S_ISCHR(file.status.st_mode) && file.status.st_rdev == makedev(1, 5)) {
        if (is_shared) /* /dev/zero */
            return snapshot_range(thread, (struct memory_range){map.range.address, 1}, true);
        log_item(recorder, map);
        return NULL;
    }
    if (!is_seen && is_shared)
        return snapshot_range(thread, (struct memory_range){map.range.address, 1}, false);
    path[MAX(readlink(file.link, path, sizeof path - 1), 0)] = '\0';
    bool is_device = is_seen && (!S_ISREG(file.status.st_mode) || starts_with(path, "anon_inode:"));
    if (is_device)
        log_note(recorder,
                 "%s is mapped, and what the kernel or a device writes to such memory is "
                 "not recorded",
                 path);
    struct mapped_object *object = NULL;
    u64 offset = call->arguments[5];
    if (is_seen && !is_device && range_fits(offset, map.range.size, OBJECT_SIZE_MAX))
        TRY(objects_get(recorder, thread->space, file.status.st_dev, file.status.st_ino, path,
                        &object));
    if (!object)
        return snapshot_as_memory(recorder, thread->space, map);
    object->is_shared |= is_shared && file.is_writable;
    AUTO_CLOSE int fd = object_open_descriptor(thread->tracee, (int)call->arguments[4]);
    struct object_source source = {fd, recorded_files(thread->space), map.range.address - offset,
                                   is_shared};
    TRY(object_log(recorder, object, source, (struct memory_range){offset, map.range.size}));
    map.range.flags = is_shared ? MAPS_SHARED : 0;
    map.range.object = object->number;
    map.range.offset = offset;
    log_item(recorder, map);
    return NULL;
}

static struct error *log_mapping(struct recorded_thread *thread, const struct system_call *call)
{
    enum { HUGE_PAGE = 2 << 20 };
    u64 flags = call->arguments[3];
    struct item map = {
        ITEM_MAP,
        .range = {(u64)call->result,
                  align_up(call->arguments[1], flags & MAP_HUGETLB ? HUGE_PAGE : PAGE_BYTES),
                  .value = protection_of(thread->space, call->arguments[2])}};
    if (!(flags & MAP_ANONYMOUS))
        return log_file_mapping(thread, call, map);
    if (is_shared_kind(flags))
        return snapshot_range(thread, (struct memory_range){map.range.address, 1}, true);
    map.range.flags = flags & MAP_GROWSDOWN ? MAPS_GROWING_DOWN : 0;
    log_item(thread->recorder, map);
    if ((flags & MAP_TYPE) == MAPS_DROPPABLE)
        log_range(thread->recorder, ITEM_ADVISE,
                  (struct memory_range){map.range.address, map.range.size}, ADVICE_WIPE_ON_FORK);
    return NULL;
}

/* A mapping of a file that has grown shows more of the file. */
static struct error *log_growth(struct recorded_thread *thread, u64 address, u64 size)
{
    struct recorded_space *space = thread->space;
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    TRY(proc_maps_read(thread->tracee->tid, &maps));
    if (!proc_maps_find(&maps, address))
        return NULL;
    struct proc_mapping mapping = *proc_maps_find(&maps, address);
    vec_for_each (entry, &space->objects.entries) {
        u64 base = mapping.start - mapping.offset;
        if (entry->key1 == mapping.inode && (mapping.inode || mapping.is_shared) &&
            range_fits(address - base, size, OBJECT_SIZE_MAX))
            return object_log(thread->recorder, (struct mapped_object *)(uintptr_t)entry->value,
                              (struct object_source){-1, recorded_files(space), base, false},
                              (struct memory_range){address - base, size});
    }
    return mapping.inode ? log_memory(thread->recorder, space, ITEM_MEMORY,
                                      (struct memory_range){address, size}, NULL)
                         : NULL;
}

static struct error *log_remapping(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_space *space = thread->space;
    u64 old = call->arguments[0], size = align_up(call->arguments[1], PAGE_BYTES);
    u64 address = (u64)call->result, new_size = align_up(call->arguments[2], PAGE_BYTES);
    log_item(thread->recorder,
             (struct item){ITEM_REMAP,
                           .remap = {old, size, address, new_size,
                                     .keeps_old = (call->arguments[3] & REMAP_KEEPS_OLD) != 0}});
    if (space->vdso.start - old < size) {
        space->vdso.start += address - old;
        space->vdso.end += address - old;
    }
    return new_size > size ? log_growth(thread, address + size, new_size - size) : NULL;
}

static bool discards(u32 advice)
{
    return advice == MADV_DONTNEED || advice == ADVICE_DISCARD_LOCKED || advice == ADVICE_GUARD;
}

static void log_advice(const struct recorded_thread *thread, struct memory_range range, u32 advice)
{
    if (discards(advice))
        log_range(thread->recorder, ITEM_ADVISE, range, MADV_DONTNEED);
    if (advice == MADV_REMOVE || advice == MADV_DONTFORK || advice == MADV_DOFORK ||
        advice == ADVICE_WIPE_ON_FORK || advice == ADVICE_KEEP_ON_FORK)
        log_range(thread->recorder, ITEM_ADVISE, range, advice);
}

static void log_heap(const struct recorded_thread *thread, u64 end)
{
    struct recorded_space *space = thread->space;
    if (end > space->heap_end)
        log_range(thread->recorder, ITEM_MAP,
                  (struct memory_range){space->heap_end, end - space->heap_end},
                  protection_of(space, PROT_READ | PROT_WRITE));
    else
        log_range(thread->recorder, ITEM_UNMAP, (struct memory_range){end, space->heap_end - end},
                  0);
    code_view_forget(&space->view, MIN(end, space->heap_end),
                     MAX(end, space->heap_end) - MIN(end, space->heap_end));
    space->heap_end = end;
}

/* A call that fails may have done part of its work, and a filter may have made a success up. */
static struct error *log_doubtful(struct recorded_thread *thread, const struct system_call *call,
                                  struct memory_range named)
{
    u32 advice = (u32)thread->call.given.arguments[2];
    if (named.address % PAGE_BYTES || !range_fits(named.address, named.size, UINT64_MAX / 2))
        return NULL;
    named.size = align_up(named.size, PAGE_BYTES);
    switch (call->number) {
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        return layout_log(thread, named, DOUBT_OF_PROTECTION);
    case SYS_munmap:
        return call->result ? NULL : layout_log(thread, named, DOUBT_OF_HOLES);
    case SYS_madvise:
        if (discards(advice))
            return layout_log(thread, named, DOUBT_OF_DISCARDS);
        if (!call->result || call->result == -ENOMEM)
            log_advice(thread, named, advice);
        return NULL;
    default:
        return NULL;
    }
}

static void note_loss_of_vdso(struct recorded_space *space, struct memory_range lost)
{
    if (space->vdso.end > lost.address && space->vdso.start < lost.address + lost.size)
        space->vdso = (struct vdso_patches){0};
}

struct error *mappings_log(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_space *space = thread->space;
    const u64 *arguments = call->arguments;
    struct memory_range named = {arguments[0], arguments[1]};
    call_effects_note(call, thread->tracee->tid, &space->view);
    if (call->number == SYS_munmap || call->number == SYS_mprotect ||
        (call->number == SYS_mmap && (arguments[3] & MAP_FIXED)))
        note_loss_of_vdso(space, named);
    if (system_call_failed(call) ||
        (thread->call.is_filtered && !call->result && call->number != SYS_personality))
        return log_doubtful(thread, call, named);
    switch (call->number) {
    case SYS_mmap:
        return log_mapping(thread, call);
    case SYS_munmap:
        log_range(thread->recorder, ITEM_UNMAP, named, 0);
        return NULL;
    case SYS_mremap:
        return log_remapping(thread, call);
    case SYS_brk:
        log_heap(thread, align_up((u64)call->result, PAGE_BYTES));
        return NULL;
    case SYS_shmat:
        return snapshot_range(thread, (struct memory_range){(u64)call->result, 1}, false);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        log_range(thread->recorder, ITEM_PROTECT, named,
                  protection_of(space, arguments[2]) | (arguments[2] & PROT_GROWSDOWN));
        return NULL;
    case SYS_madvise:
        log_advice(thread, named, (u32)thread->call.given.arguments[2]);
        return NULL;
    case SYS_remap_file_pages:
        code_view_forget(&space->view, named.address, named.size);
        return snapshot_range(thread, named, false);
    case SYS_personality:
        if ((u32)arguments[0] != UINT32_MAX)
            space->runs_what_it_reads = arguments[0] & READ_IMPLIES_EXEC;
        return NULL;
    default:
        return NULL;
    }
}
