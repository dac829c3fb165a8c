#include "pgo/samples/load_matcher.h"

#include <sys/mman.h>

#include "base/escape.h"
#include "base/file.h"

static const char kernel_name[] = "[kernel.kallsyms]";

static bool is_recorded_as(const char *own, const char *recorded)
{
    size_t length = strlen(own);
    return strncmp(own, recorded, length) == 0 &&
           (!recorded[length] || same_text(recorded + length, " (deleted)"));
}

static u32 match_build_id(const struct load_matcher *matcher, const struct build_id *id)
{
    for (u32 i = 0; id->size && i < matcher->binaries.count; i++) {
        const struct build_id *own = &matcher->binaries.items[i].file->build_id;
        if (own->size && build_id_equal(own, id))
            return i;
    }
    return NO_BINARY;
}

static u32 match_name(const struct load_matcher *matcher, const char *path)
{
    u32 found = NO_BINARY;
    for (u32 i = (u32)matcher->binaries.count; i-- > 0;) {
        const struct profiled_binary *binary = &matcher->binaries.items[i];
        const char *real_path = binary->real_path ? binary->real_path : binary->path;
        if (is_recorded_as(real_path, path))
            return i;
        if (is_recorded_as(path_base(binary->path), path_base(path)) ||
            is_recorded_as(path_base(real_path), path_base(path)))
            found = i;
    }
    return found;
}

/* Without a recorded build id, a copy is known by the id of the file that is at the path now. */
static struct error *match_file_at(struct load_matcher *matcher, const char *path, u32 *binary)
{
    u32 id;
    TRY(interner_add_text(&matcher->opened_paths, path, &id));
    if (id == matcher->binary_by_path.count) {
        OWNED(elf_file) file = NULL;
        bool is_open = path[0] == '/' && !error_discard(elf_file_open(path, &file));
        TRY(vec_push(&matcher->binary_by_path,
                     is_open ? match_build_id(matcher, &file->build_id) : NO_BINARY));
    }
    *binary = matcher->binary_by_path.items[id];
    return NULL;
}

/* The mapping's name ends with the symbol that it starts at. */
static u64 kernel_link_address(const struct profiled_binary *binary, const char *path)
{
    const char *reference = path + strlen(kernel_name);
    vec_for_each (symbol, &binary->symbols)
        if (*reference && same_text(symbol->name, reference))
            return symbol->address;
    return binary->preferred_base;
}

static u32 kernel_binary(const struct load_matcher *matcher)
{
    for (u32 i = 0; i < matcher->binaries.count; i++)
        if ((i64)matcher->binaries.items[i].preferred_base < 0)
            return i;
    return 0;
}

static void list_mapping(const struct load_matcher *matcher, const struct perf_mmap *mmap)
{
    output_text(matcher->listing, "Mmap: Binary ");
    output_escaped(matcher->listing, mmap->path, NULL);
    output_printf(matcher->listing, " loaded at 0x%" PRIx64 ": \n", mmap->start);
}

static void note_sighting(struct load_matcher *matcher, const struct perf_mmap *mmap,
                          struct load_event *event)
{
    const struct build_id *own = &matcher->binaries.items[event->binary].file->build_id;
    struct binary_sighting *sighting = &matcher->sightings.items[event->binary];
    if (own->size && mmap->build_id.size && !build_id_equal(own, &mmap->build_id)) {
        event->kind = LOAD_WRONG_BUILD;
        sighting->other_build = mmap->build_id;
    } else {
        sighting->is_certain =
            (sighting->is_certain || !sighting->is_mapped) && own->size && mmap->build_id.size;
        sighting->is_mapped = true;
    }
}

struct error *load_matcher_match(struct load_matcher *matcher, const struct perf_mmap *mmap,
                                 struct load_event *event)
{
    if (matcher->settings->show_mmap_events)
        list_mapping(matcher, mmap);
    TRY(vec_extend_to(&matcher->sightings, matcher->binaries.count));
    *event = (struct load_event){LOAD_CODE,          mmap->pid,
                                 mmap->tid,          .start = mmap->start,
                                 .size = mmap->size, .file_offset = mmap->file_offset};
    bool is_kernel = starts_with(mmap->path, kernel_name);
    if (!(mmap->protection & PROT_EXEC) || (is_kernel && !matcher->settings->kernel)) {
        event->kind = LOAD_NOTHING;
        return NULL;
    }
    event->binary = is_kernel ? kernel_binary(matcher) : match_build_id(matcher, &mmap->build_id);
    if (event->binary == NO_BINARY)
        event->binary = match_name(matcher, mmap->path);
    if (event->binary == NO_BINARY && !mmap->build_id.size)
        TRY(match_file_at(matcher, mmap->path, &event->binary));
    if (!is_kernel && matcher->settings->kernel && event->binary == kernel_binary(matcher))
        event->binary = NO_BINARY;
    if (event->binary == NO_BINARY)
        return mmap->path[0] == '/'
                   ? interner_add_text(&matcher->other_paths, mmap->path, &(u32){0})
                   : NULL;
    if (is_kernel) {
        event->kind = LOAD_KERNEL;
        event->file_offset =
            kernel_link_address(&matcher->binaries.items[event->binary], mmap->path);
    }
    note_sighting(matcher, mmap, event);
    return NULL;
}

void load_matcher_free(struct load_matcher *matcher)
{
    vec_free(&matcher->sightings);
    interner_free(&matcher->other_paths);
    interner_free(&matcher->opened_paths);
    vec_free(&matcher->binary_by_path);
}
