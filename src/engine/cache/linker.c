#include "engine/cache/linker.h"

enum { PAGE = 4096 };

static struct error *find_destination(struct cache_linker *linker, u64 address,
                                      struct destination **destination)
{
    TRY(vec_reserve(&linker->destinations, 1));
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&linker->addresses, address, 0));
    size_t index = (size_t)(entry - linker->addresses.entries.items);
    if (index == linker->destinations.count)
        linker->destinations.items[linker->destinations.count++] =
            (struct destination){.way_out = translation_add_way_out(linker->translation, address)};
    *destination = &linker->destinations.items[index];
    return NULL;
}

static void relink(const struct cache_linker *linker, const struct cache_link *link,
                   const struct destination *to)
{
    const struct translation *translation = linker->translation;
    assembler_relink(&translation->hot.code, link->place,
                     to->fragment ? translation->fragments.items[to->fragment].place : to->way_out);
}

void linker_relink(const struct cache_linker *linker, struct destination *destination, u32 fragment)
{
    const struct cache_link *links = linker->translation->links.items;
    destination->fragment = fragment;
    for (u32 number = destination->first_link; number; number = links[number].next)
        relink(linker, &links[number], destination);
}

static struct error *connect_links(struct cache_linker *linker, size_t first)
{
    for (size_t number = first; number < linker->translation->links.count; number++) {
        struct cache_link *link = &linker->translation->links.items[number];
        struct destination *destination;
        TRY(find_destination(linker, link->to, &destination));
        link->next = destination->first_link;
        destination->first_link = (u32)number;
        relink(linker, link, destination);
    }
    return NULL;
}

static struct error *add_destination(struct cache_linker *linker, u64 address, u32 from,
                                     struct destination destination)
{
    TRY(vec_reserve(&linker->destinations, 1));
    TRY_ALLOC(map_insert(&linker->addresses, address, from));
    return vec_push(&linker->destinations, destination);
}

struct error *linker_add_landing(struct cache_linker *linker, u64 address, u32 from)
{
    struct translation *translation = linker->translation;
    struct destination *destination;
    if (from && map_find(&linker->addresses, address, from))
        return NULL;
    if (from) {
        TRY(add_destination(linker, address, from,
                            (struct destination){.way_out = (u32)translation->edges.count}));
        destination = vec_last(&linker->destinations);
    } else {
        TRY(find_destination(linker, address, &destination));
    }
    if (destination->landing)
        return NULL;
    u32 *chain = &linker->lookup[(address + landing_salt(from)) % LOOKUP_SLOTS];
    u32 place = destination->landing = translation_add_landing(translation, address, from, *chain);
    TRY(connect_links(linker, translation->links.count - 1));
    __atomic_store_n(chain, place, __ATOMIC_RELEASE);
    return NULL;
}

static struct error *list_in_page(struct cache_linker *linker, u32 number)
{
    struct fragment *fragment = &linker->translation->fragments.items[number];
    struct map_entry *page;
    TRY_ALLOC(page = map_get(&linker->pages, align_down(fragment->start, PAGE), 0));
    fragment->next_in_page = (u32)page->value;
    page->value = number;
    return NULL;
}

struct error *linker_add_fragment(struct cache_linker *linker, const struct fragment_plan *plan)
{
    struct translation *translation = linker->translation;
    struct destination *destination;
    size_t first_link = translation->links.count;
    fragment_write(translation, plan);
    u32 number = (u32)translation->fragments.count - 1;
    TRY(list_in_page(linker, number));
    TRY(connect_links(linker, first_link));
    TRY(find_destination(linker, plan->start, &destination));
    linker_relink(linker, destination, number);
    return NULL;
}

static struct destination *known_destination(const struct cache_linker *linker, u64 address)
{
    const struct map_entry *entry = map_find(&linker->addresses, address, 0);
    return entry ? &linker->destinations.items[entry - linker->addresses.entries.items] : NULL;
}

u32 linker_fragment_at(const struct cache_linker *linker, u64 address)
{
    const struct destination *destination = known_destination(linker, address);
    return destination ? destination->fragment : 0;
}

static void invalidate_in_page(struct cache_linker *linker, struct map_entry *page, u64 start,
                               u64 end)
{
    u32 first = (u32)page->value;
    for (u32 *number = &first; *number;) {
        struct fragment *fragment = &linker->translation->fragments.items[*number];
        if (fragment->start < end && start < fragment->start + fragment->size) {
            linker_relink(linker, known_destination(linker, fragment->start), 0);
            *number = fragment->next_in_page;
        } else {
            number = &fragment->next_in_page;
        }
    }
    page->value = first;
}

void linker_invalidate(struct cache_linker *linker, u64 start, u64 end)
{
    u64 first = align_down(start - MIN(start, FORM_MAX_LENGTH), PAGE);
    for (u64 address = first; address < end; address += PAGE) {
        struct map_entry *page = map_find(&linker->pages, address, 0);
        if (page)
            invalidate_in_page(linker, page, start, end);
    }
}

struct error *linker_adopt(struct cache_linker *linker, u64 address, u32 from,
                           struct destination destination)
{
    u64 key = address + landing_salt(from);
    TRY(add_destination(linker, address, from, destination));
    if (from)
        linker->translation->edges.items[destination.way_out].start = address;
    else
        translation_move_way_out(linker->translation, destination.way_out, address);
    if (destination.landing) {
        u32 *chain = &linker->lookup[key % LOOKUP_SLOTS];
        translation_move_landing(linker->translation, destination.landing, key, *chain);
        *chain = destination.landing;
    }
    return destination.fragment ? list_in_page(linker, destination.fragment) : NULL;
}

void linker_clear(struct cache_linker *linker)
{
    for (size_t i = 0; i < linker->destinations.count; i++) {
        const struct map_entry *entry = &linker->addresses.entries.items[i];
        if (linker->destinations.items[i].landing)
            linker->lookup[(entry->key1 + landing_salt((u32)entry->key2)) % LOOKUP_SLOTS] = 0;
    }
    map_clear(&linker->addresses);
    map_clear(&linker->pages);
    linker->destinations.count = 0;
}

void linker_free(struct cache_linker *linker)
{
    map_free(&linker->addresses);
    map_free(&linker->pages);
    vec_free(&linker->destinations);
}
