#include "engine/cache/dormant.h"

struct dormant_page {
    u64 address;
    struct code_page *copy;
};

struct dormant_destination {
    u64 address;
    u32 from;
    struct destination destination;
};

/* Its addresses are those of the last process that ran it. */
struct dormant_file {
    struct code_origin origin;
    u64 cache_address;
    VEC(struct dormant_page) pages;
    VEC(struct dormant_destination) destinations;
    size_t fragments;
};

static void free_file(struct dormant_file *file)
{
    vec_for_each (page, &file->pages)
        free(page->copy);
    vec_free(&file->pages);
    vec_free(&file->destinations);
}

void dormant_code_free(struct dormant_code *dormant)
{
    vec_for_each (file, &dormant->files)
        free_file(file);
    vec_free(&dormant->files);
}

/* Falling asleep */

static bool holds(const struct dormant_file *file, u64 address)
{
    return address >= file->origin.start && address < file->origin.end;
}

/* Among those from `first` on. Addresses come in runs, so `last` mostly saves the search. */
static struct dormant_file *file_at(const struct dormant_code *dormant, size_t first, u64 address,
                                    size_t *last)
{
    if (*last < dormant->files.count && holds(&dormant->files.items[*last], address))
        return &dormant->files.items[*last];
    for (*last = first; *last < dormant->files.count; ++*last)
        if (holds(&dormant->files.items[*last], address))
            return &dormant->files.items[*last];
    return NULL;
}

static struct error *keep_pages(struct dormant_code *dormant, size_t first, struct code_view *view,
                                u64 cache_address)
{
    size_t last = first;
    vec_for_each (entry, &view->pages.entries) {
        struct code_page *page = (struct code_page *)entry->value;
        if (!page || !page->is_current || page->is_volatile || !page->origin.inode)
            continue;
        if (!file_at(dormant, first, entry->key1, &last))
            TRY(vec_push(&dormant->files, (struct dormant_file){.origin = page->origin,
                                                                .cache_address = cache_address}));
        struct dormant_file *file = &dormant->files.items[last];
        if (memcmp(&file->origin, &page->origin, sizeof page->origin) == 0) {
            TRY(vec_push(&file->pages, (struct dormant_page){entry->key1, page}));
            page->is_kept = true;
        }
    }
    return NULL;
}

static bool is_kept(const struct code_view *view, const struct dormant_file *file, u64 address)
{
    const struct code_page *page =
        map_find_pointer(&view->pages, align_down(address, CODE_PAGE), 0);
    return page && page->is_kept && page->origin.start == file->origin.start;
}

static struct error *keep_destinations(struct dormant_code *dormant, size_t first,
                                       const struct cache_linker *linker,
                                       const struct code_view *view)
{
    size_t last = first;
    for (size_t i = 0; i < linker->destinations.count; i++) {
        u64 address = linker->addresses.entries.items[i].key1;
        struct destination *destination = &linker->destinations.items[i];
        struct dormant_file *file = file_at(dormant, first, address, &last);
        if (!file)
            continue;
        const struct fragment *fragment =
            &linker->translation->fragments.items[destination->fragment];
        u64 end = address + fragment->size - 1;
        if (destination->fragment && !(fragment->stays_in_mapping && is_kept(view, file, address) &&
                                       ((address ^ end) < CODE_PAGE || is_kept(view, file, end))))
            linker_relink(linker, destination, 0);
        file->fragments += destination->fragment != 0;
        TRY(vec_push(&file->destinations,
                     (struct dormant_destination){
                         address, (u32)linker->addresses.entries.items[i].key2, *destination}));
    }
    return NULL;
}

struct error *dormant_code_keep(struct dormant_code *dormant, struct cache_linker *linker,
                                struct code_view *view, bool *is_kept)
{
    size_t first = dormant->files.count, fragments = 0;
    struct error *error = keep_pages(dormant, first, view, linker->translation->hot.code.address);
    if (!error)
        error = keep_destinations(dormant, first, linker, view);
    vec_for_each (entry, &view->pages.entries)
        if (entry->value && ((struct code_page *)entry->value)->is_kept)
            entry->value = 0;
    linker_clear(linker);
    vec_for_each (file, &dormant->files)
        fragments += file->fragments;
    *is_kept = fragments > linker->translation->fragments.count / 2;
    return error;
}

/* Waking */

static bool is_same_file(const struct code_origin *a, const struct code_origin *b)
{
    return a->inode == b->inode && a->offset == b->offset && a->end - a->start == b->end - b->start;
}

static bool is_untouched(const struct cache_linker *linker, const struct code_origin *origin)
{
    vec_for_each (entry, &linker->addresses.entries)
        if (entry->key1 >= origin->start && entry->key1 < origin->end)
            return false;
    return true;
}

static struct error *wake(const struct dormant_file *file, struct cache_linker *linker,
                          struct code_view *view, const struct tracee *tracee, u64 distance)
{
    struct translation *translation = linker->translation;
    bool is_as_near = translation->hot.code.address - file->cache_address == distance;
    AUTO_VEC u64_vec changed = {0};
    vec_for_each (kept, &file->pages) {
        const struct code_page *page;
        TRY(code_view_page(view, tracee, kept->address + distance, &page));
        if (!page || page->is_volatile || memcmp(page->bytes, kept->copy->bytes, CODE_PAGE) != 0)
            TRY(vec_push(&changed, kept->address + distance));
    }
    vec_for_each (entry, &file->destinations) {
        struct destination destination = entry->destination;
        struct fragment *fragment = &translation->fragments.items[destination.fragment];
        if (destination.fragment && fragment->is_near && !is_as_near)
            linker_relink(linker, &destination, 0);
        else if (destination.fragment)
            translation_move_fragment(translation, fragment, distance, view->announcer.version);
        TRY(linker_adopt(linker, entry->address + distance, entry->from, destination));
    }
    vec_for_each (address, &changed)
        linker_invalidate(linker, *address, *address + CODE_PAGE);
    vec_for_each (breakpoint, &view->breakpoints.all)
        linker_invalidate(linker, breakpoint->address, breakpoint->address + 1);
    vec_for_each (section, &view->sections.all)
        linker_invalidate(linker, section->start, section->end);
    return NULL;
}

struct error *dormant_code_wake(struct dormant_code *dormant, struct cache_linker *linker,
                                struct code_view *view, const struct tracee *tracee, u64 address)
{
    const struct code_page *page;
    if (!dormant->files.count)
        return NULL;
    TRY(code_view_page(view, tracee, align_down(address, CODE_PAGE), &page));
    for (size_t i = 0; page && i < dormant->files.count; i++) {
        if (!is_same_file(&dormant->files.items[i].origin, &page->origin))
            continue;
        SCOPED(free_file) struct dormant_file file = dormant->files.items[i];
        dormant->files.items[i] = dormant->files.items[--dormant->files.count];
        u64 distance = page->origin.start - file.origin.start;
        bool can_move = !distance || (translation_can_move(file.origin.start) &&
                                      translation_can_move(page->origin.start));
        return can_move && is_untouched(linker, &page->origin)
                   ? wake(&file, linker, view, tracee, distance)
                   : NULL;
    }
    return NULL;
}
