#include "engine/replay/recorded/objects.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/cache/x86/call_log.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/turns.h"

struct mapped_object *objects_find(const struct recorder *recorder, u64 device, u64 inode)
{
    return map_find_pointer(&recorder->objects, device, inode);
}

u64 object_device_of(const struct proc_mapping *mapping)
{
    /* The number of a System V segment is not an inode of the device that it is on. */
    return starts_with(mapping->path, "/SYSV")
               ? 0
               : makedev(mapping->device_major, mapping->device_minor);
}

bool object_is_mapped_by(const struct mapped_object *object, const struct recorded_space *space)
{
    return map_find(&space->objects, object->inode, object->device);
}

/* Writes to it must come to perfloom's notice from now on. */
static void distrust(struct recorder *recorder, const struct mapped_object *object)
{
    struct map_entry *entry = map_find(&recorder->trusted_files, object->device, object->inode);
    if (!entry || !entry->value)
        return;
    entry->value = false;
    vec_for_each (space, &recorder->spaces)
        if ((*space)->visit.context)
            memset(call_log_descriptors((*space)->visit.context), 0, LOGGED_DESCRIPTORS);
}

struct error *objects_get(struct recorder *recorder, struct recorded_space *space, u64 device,
                          u64 inode, const char *path, struct mapped_object **found)
{
    struct mapped_object *object = *found = objects_find(recorder, device, inode);
    if (!object && recorder->object_count + 1 >= OBJECTS_MAX)
        return NULL;
    if (!object) {
        struct map_entry *entry;
        TRY_ALLOC(entry = map_get(&recorder->objects, device, inode));
        TRY_ALLOC(object = *found = calloc(1, sizeof *object));
        entry->value = (uintptr_t)object;
        *object =
            (struct mapped_object){++recorder->object_count, .device = device, .inode = inode};
    }
    if (!object->path || !same_text(object->path, path)) {
        free(object->path);
        TRY_ALLOC(object->path = strdup(path));
        object->is_announced = false;
    }
    if (!object->is_announced)
        log_item(recorder, (struct item){ITEM_OBJECT, .number = object->number,
                                         .bytes = {(const u8 *)path, strlen(path)}});
    object->is_announced = true;
    distrust(recorder, object);
    return map_set(&space->objects, inode, device, (uintptr_t)object);
}

struct error *object_share(struct recorder *recorder, struct mapped_object *object, bool *is_done)
{
    *is_done = true;
    object->is_shared = true;
    vec_for_each (space, &recorder->spaces) {
        if (!object_is_mapped_by(object, *space))
            continue;
        TRY(turn_share(recorder, *space));
        *is_done &= !(*space)->must_share;
    }
    return NULL;
}

static struct error *log_pages(struct recorder *recorder, struct mapped_object *object, int fd,
                               u64 base, u64 start, u64 end)
{
    u8_vec *bytes = &recorder->bytes;
    bytes->count = 0;
    TRY(vec_reserve(bytes, PAGES_PIECE));
    for (ssize_t got; start < end; start += (u64)got) {
        got = pread(fd, bytes->items, MIN(end - start, PAGES_PIECE), (off_t)(base + start));
        if (got <= 0)
            break;
        if (!bytes->items[0] && memcmp(bytes->items, bytes->items + 1, (size_t)got - 1) == 0)
            continue;
        object->has_content = true;
        log_item(recorder, (struct item){ITEM_CONTENT, .content = {object->number, .offset = start},
                                         .bytes = {bytes->items, (size_t)got}});
    }
    return NULL;
}

static void log_hole(const struct recorder *recorder, const struct mapped_object *object, u64 start,
                     u64 end)
{
    if ((object->has_content || object->is_shared) && start < end)
        log_item(recorder,
                 (struct item){ITEM_HOLE, .content = {object->number, start, .size = end - start}});
}

static struct error *log_content(struct recorder *recorder, struct mapped_object *object,
                                 struct object_source source, u64 start, u64 end)
{
    log_hole(recorder, object, start, end);
    if (source.fd < 0)
        return source.files
                   ? log_pages(recorder, object, source.files->memory, source.address, start, end)
                   : NULL;
    while (start < end) {
        off_t data = lseek(source.fd, (off_t)start, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        off_t hole = data < 0 ? -1 : lseek(source.fd, data, SEEK_HOLE);
        u64 last = hole < 0 ? end : MIN((u64)hole, end);
        TRY(log_pages(recorder, object, source.fd, 0, data < 0 ? start : (u64)data, last));
        start = last;
    }
    return NULL;
}

/* 0 for a file that could change again without a new one. */
static u64 stamp_of(const struct stat *status)
{
    if (clock_read(CLOCK_REALTIME) < file_written_until(status))
        return 0;
    return hash_pair(hash_bytes(&status->st_mtim, sizeof status->st_mtim),
                     hash_bytes(&status->st_ctim, sizeof status->st_ctim) + (u64)status->st_size);
}

/* Looking for one takes time, and many programs map the same few files of the system. */
static bool may_have_outside_writer(const struct recorder *recorder, int fd,
                                    const struct stat *status)
{
    enum { SECONDS_OF_A_DAY = 24 * 60 * 60 };
    struct statx birth;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &birth) == 0 && (birth.stx_mask & STATX_BTIME) &&
        (u64)birth.stx_btime.tv_sec * NS_PER_SECOND + birth.stx_btime.tv_nsec > recorder->begun_at)
        return false;
    return fd < 0 || fcntl(fd, F_GET_SEALS) >= 0 || /* it is in memory, and keeps no times */
           (u64)status->st_mtime + SECONDS_OF_A_DAY > recorder->begun_at / NS_PER_SECOND;
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct memory_range *)a)->address,
                   ((const struct memory_range *)b)->address);
}

struct error *object_log(struct recorder *recorder, struct mapped_object *object,
                         struct object_source source, struct memory_range range)
{
    struct stat status = {0};
    u64 stamp = source.fd >= 0 && fstat(source.fd, &status) == 0 ? stamp_of(&status) : 0;
    if (!stamp || stamp != object->stamp || object->is_shared)
        object->known.count = 0;
    if (source.is_shared && source.files && may_have_outside_writer(recorder, source.fd, &status))
        object->is_suspect = recorder->has_suspects = true;
    object->stamp = stamp;
    object->modified = status.st_mtim;
    object->size = MAX(object->size, (u64)status.st_size);
    u64 next = range.address, end = range.address + range.size;
    for (size_t i = 0, count = object->known.count; next < end; i++) {
        struct memory_range known =
            i < count ? object->known.items[i] : (struct memory_range){end, 0};
        u64 last = MIN(known.address, end);
        if (next < last) {
            TRY(log_content(recorder, object, source, next, last));
            TRY(vec_push(&object->known, (struct memory_range){next, last - next}));
        }
        next = MAX(next, known.address + known.size);
    }
    vec_sort(&object->known, compare_ranges);
    u64 size = (u64)status.st_size;
    return source.is_shared && source.files && size - range.address < range.size
               ? log_pages(recorder, object, source.files->memory, source.address, size,
                           align_up(size, PAGE_BYTES))
               : NULL;
}

struct error *object_log_change(struct recorder *recorder, struct mapped_object *object, int fd,
                                struct memory_range range)
{
    struct stat status;
    if (fstat(fd, &status) != 0) {
        log_note(recorder, "a mapped file was written to that perfloom cannot read, so the replay "
                           "may diverge");
        return NULL;
    }
    if ((u64)status.st_size < object->size)
        log_hole(recorder, object, (u64)status.st_size, OBJECT_SIZE_MAX);
    /* On a descriptor that appends, a write goes to the end whatever offset it names. One that
     * leaves a gap clears what a mapping had put there. */
    u64 grown_to =
        (u64)status.st_size == range.address + range.size ? range.address : (u64)status.st_size;
    if (grown_to > object->size)
        TRY(log_content(recorder, object, (struct object_source){.fd = fd},
                        MIN(object->size, OBJECT_SIZE_MAX), MIN(grown_to, OBJECT_SIZE_MAX)));
    object->size = (u64)status.st_size;
    object->modified = status.st_mtim;
    u64 start = MIN(range.address, OBJECT_SIZE_MAX);
    return log_content(recorder, object, (struct object_source){.fd = fd}, start,
                       start + MIN(range.size, OBJECT_SIZE_MAX - start));
}

void objects_forget_content(const struct recorder *recorder)
{
    vec_for_each (entry, &recorder->objects.entries) {
        struct mapped_object *object = (struct mapped_object *)(uintptr_t)entry->value;
        if (object) {
            object->known.count = 0;
            object->is_announced = false;
        }
    }
}

void objects_free(struct recorder *recorder)
{
    vec_for_each (entry, &recorder->objects.entries) {
        struct mapped_object *object = (struct mapped_object *)(uintptr_t)entry->value;
        if (!object)
            continue;
        vec_free(&object->known);
        free(object->path);
        free(object);
    }
    map_free(&recorder->objects);
    map_free(&recorder->trusted_files);
}

int object_open_descriptor(const struct tracee *tracee, int descriptor)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tracee->tid, descriptor);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
