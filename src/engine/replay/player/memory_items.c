#include "engine/replay/player/memory_items.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/replay/player/caches.h"
#include "engine/replay/player/runner.h"
#include "engine/replay/player/x86/guard.h"
#include "engine/replay/process/pages.h"

enum { PROTECTIONS = PROT_READ | PROT_WRITE | PROT_EXEC, LAST_ADVICE = 19, REMAP_KEEPS_OLD = 4 };

static bool covers_guard(u64 address, u64 size)
{
    return GUARD_PAGE - address < size;
}

static struct error *call_on(struct played_space *space, u64 address, u64 size,
                             struct system_call *call)
{
    if (!range_fits(address, size, UINT64_MAX))
        return error_new("it names memory that cannot be");
    TRY(caches_make_way(space, address, size));
    code_view_forget(&space->view, address, size);
    return sandbox_call(&space->replayer->sandbox, &space->process, call);
}

static struct error *check_placed(const struct system_call *call, u64 address, u64 size)
{
    if ((u64)call->result == address)
        return NULL;
    return error_system(system_call_failed(call) ? (int)-call->result : EEXIST,
                        "cannot map %" PRIu64 " bytes at %#" PRIx64, size, address);
}

static struct error *map(struct played_space *space, const struct item *item);

/* A vast reservation may cover it. If the program uses that very page, the replay diverges. */
static struct error *map_around_guard(struct played_space *space, const struct item *item)
{
    struct item below = *item, above = *item;
    below.range.size = GUARD_PAGE - item->range.address;
    u64 passed = MIN(below.range.size + JOURNAL_PAGE, item->range.size);
    above.range.address += passed;
    above.range.offset += item->range.object ? passed : 0;
    above.range.size -= passed;
    TRY(below.range.size ? map(space, &below) : NULL);
    return above.range.size ? map(space, &above) : NULL;
}

static struct error *map(struct played_space *space, const struct item *item)
{
    const struct sandbox *sandbox = &space->replayer->sandbox;
    u64 address = item->range.address, size = item->range.size, object = item->range.object;
    u64 flags =
        MAP_FIXED | MAP_NORESERVE | (item->range.flags & MAPS_SHARED ? MAP_SHARED : MAP_PRIVATE) |
        (item->range.flags & MAPS_GROWING_DOWN ? MAP_GROWSDOWN : 0) | (object ? 0 : MAP_ANONYMOUS);
    if (object >= OBJECTS_MAX ||
        !range_fits(item->range.offset, object ? size : 0, OBJECT_SIZE_MAX))
        return error_new("it maps an object that cannot be");
    if (covers_guard(address, size))
        return map_around_guard(space, item);
    space->program = space->program ? space->program : object;
    TRY(fork_advice_forget(&space->advice, address, size));
    struct system_call call = {CALL_MMAP,
                               {address, size, item->range.value & PROTECTIONS, flags,
                                (u64)sandbox->store, sandbox_offset(object, item->range.offset)},
                               0};
    TRY(call_on(space, address, size, &call));
    return check_placed(&call, address, size);
}

static struct error *remap(struct played_space *space, const struct item *item)
{
    u64 old = item->remap.address, address = item->remap.new_address, size = item->remap.new_size;
    u64 flags = address == old
                    ? 0
                    : MREMAP_MAYMOVE | MREMAP_FIXED | (item->remap.keeps_old ? REMAP_KEEPS_OLD : 0);
    struct system_call call = {CALL_MREMAP, {old, item->remap.size, size, flags, address}, 0};
    if (covers_guard(address, size))
        return error_new("the program maps %#" PRIx64 ", which a replay needs for itself",
                         GUARD_PAGE);
    code_view_forget(&space->view, old, item->remap.size);
    TRY(fork_advice_move(&space->advice, old, address, size));
    TRY(call_on(space, address, size, &call));
    return check_placed(&call, address, size);
}

/* These can fail as they did then, at a hole. */
static struct error *change_range(struct played_space *space, u64 number, u64 address, u64 size,
                                  u64 value)
{
    if (covers_guard(address, size)) {
        u64 after = GUARD_PAGE + JOURNAL_PAGE, end = MAX(address + size, after);
        TRY(change_range(space, number, address, GUARD_PAGE - address, value));
        return change_range(space, number, after, end - after, value);
    }
    return size ? call_on(space, address, size,
                          &(struct system_call){number, {address, size, value}, 0})
                : NULL;
}

static struct error *unmap(struct played_space *space, u64 address, u64 size)
{
    TRY(fork_advice_forget(&space->advice, address, size));
    return change_range(space, CALL_MUNMAP, address, size, 0);
}

static struct error *advise(struct played_space *space, u64 address, u64 size, u64 value)
{
    bool is_about_forks;
    if (value > LAST_ADVICE)
        return error_new("it gives advice that cannot be");
    TRY(fork_advice_take(&space->advice, address, size, value, &is_about_forks));
    return is_about_forks ? NULL : change_range(space, CALL_MADVISE, address, size, value);
}

struct error *memory_items_inherit(struct played_space *space, const struct played_space *parent)
{
    space->program = parent->program;
    space->vdso = parent->vdso;
    TRY(vec_append(&space->advice, parent->advice.items, parent->advice.count));
    vec_for_each (range, &parent->advice) {
        u64 size = range->end - range->start;
        TRY(range->effect == FORK_DROPS ? unmap(space, range->start, size)
                                        : advise(space, range->start, size, MADV_DONTNEED));
    }
    return NULL;
}

static struct error *change_object(struct replayer *replayer, const struct item *item)
{
    int store = replayer->sandbox.store;
    u64 object = item->content.object,
        size = item->kind == ITEM_HOLE ? item->content.size : item->bytes.size;
    if (object >= OBJECTS_MAX || !range_fits(item->content.offset, size, OBJECT_SIZE_MAX))
        return error_new("it fills an object that cannot be");
    off_t offset = (off_t)sandbox_offset(object, item->content.offset);
    if (item->kind == ITEM_HOLE
            ? size && fallocate(store, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                                (off_t)size) != 0
            : pwrite(store, item->bytes.data, size, offset) != (ssize_t)size)
        return error_system(errno, "cannot keep the content of a file in memory");
    vec_for_each (entry, &replayer->living)
        code_view_forget_file(&(*entry)->view, replayer->sandbox.store_inode,
                              sandbox_offset(object, 0), sandbox_offset(object + 1, 0));
    return NULL;
}

static struct error *name_object(struct replayer *replayer, const struct item *item)
{
    struct map_entry *entry;
    if (item->number >= OBJECTS_MAX || item->bytes.size > PATH_MAX)
        return error_new("it names an object that cannot be");
    TRY_ALLOC(entry = map_get(&replayer->paths, item->number, 0));
    free((void *)(uintptr_t)entry->value);
    TRY_ALLOC(entry->value = (uintptr_t)strndup((const char *)item->bytes.data, item->bytes.size));
    return NULL;
}

static struct error *write_output(struct replayer *replayer, const struct played_space *space,
                                  const struct item *item)
{
    struct bytes text = item->bytes;
    u64 stream = item->range.flags;
    if (item->range.size > ITEM_BYTES_MAX || (stream != STDOUT_FILENO && stream != STDERR_FILENO))
        return error_new("it has output that cannot be");
    if (item->range.size) {
        TRY(vec_reserve(&replayer->bytes, item->range.size));
        text = (struct bytes){replayer->bytes.items, item->range.size};
        if (!process_files_read(&space->view.files, item->range.address, replayer->bytes.items,
                                text.size) ||
            (u32)hash_bytes(text.data, text.size) != item->range.value)
            return error_new("it writes other output than then");
    }
    return replayer->options.output
               ? replayer->options.output(replayer->options.context, (int)stream, text)
               : NULL;
}

static struct error *check_memory(struct played_space *space, const struct item *item)
{
    u64 start = item->range.address, end = start + item->range.size, sum = 0, part;
    if (start % PAGE_BYTES || end % PAGE_BYTES)
        return error_new("it checks memory that cannot be");
    if (!space->replayer->is_checking) /* they come one after another */
        TRY(code_view_update_maps(&space->view, space->process.tid));
    vec_for_each (mapping, &space->view.maps.mappings) {
        if (mapping->end <= start || mapping->start >= end)
            continue;
        TRY(pages_sum(&space->view.files, MAX(start, mapping->start), MIN(end, mapping->end),
                      pages_holding_data(mapping), &part));
        sum += part;
    }
    return sum == item->range.value
               ? NULL
               : error_new("its memory from %#" PRIx64 " to %#" PRIx64 " is not as it was then",
                           start, end);
}

struct error *memory_item_play(struct replayer *replayer, struct played_space *space,
                               const struct item *item)
{
    u64 address = item->range.address, size = item->range.size, value = item->range.value;
    switch (item->kind) {
    case ITEM_CODE:
        code_view_forget(&space->view, address, item->bytes.size);
        /* fall through */
    case ITEM_MEMORY:
        if (covers_guard(align_down(address, JOURNAL_PAGE),
                         address % JOURNAL_PAGE + item->bytes.size))
            return error_new("it writes to the replay's own page");
        return runner_write(space, address, item->bytes);
    case ITEM_MAP:
        return map(space, item);
    case ITEM_UNMAP:
        return unmap(space, address, size);
    case ITEM_PROTECT: /* a call that only read there may have made a stack grow */
        process_files_read(&space->view.files, address, &(u8){0}, 1);
        return change_range(space, CALL_MPROTECT, address, size,
                            value & (PROTECTIONS | PROT_GROWSDOWN));
    case ITEM_REMAP:
        return remap(space, item);
    case ITEM_ADVISE:
        return advise(space, address, size, value);
    case ITEM_OBJECT:
        return name_object(replayer, item);
    case ITEM_OUTPUT:
        return write_output(replayer, space, item);
    case ITEM_CHECK:
        return check_memory(space, item);
    default:
        return change_object(replayer, item);
    }
}
