/* Each address keeps the list of the edges that go to it, so that they are all linked as soon as it
 * has a fragment, and all unlinked when that is dropped. */
#include "engine/cache/cache.h"

#include "engine/cache/x86/routines.h"

enum { ROOM_NEEDED = 2 * FRAGMENT_MAX_CODE, GUESSES_MAX = 128 };

/* Linking */

static struct error *find_destination(struct cache *cache, u64 address,
                                      struct destination **destination)
{
    TRY(vec_reserve(&cache->destinations, 1));
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&cache->addresses, address, 0));
    size_t index = (size_t)(entry - cache->addresses.entries.items);
    if (index == cache->destinations.count)
        cache->destinations.items[cache->destinations.count++] = (struct destination){0};
    *destination = &cache->destinations.items[index];
    return NULL;
}

static void relink_all(const struct cache *cache, struct destination *destination, u32 fragment)
{
    const struct translation *translation = &cache->translation;
    u32 place = translation->fragments.items[fragment].place;
    destination->fragment = fragment;
    for (u32 number = destination->first_link; number;) {
        const struct edge *edge = &translation->edges.items[number];
        assembler_relink(&translation->code, edge->link, fragment ? place : edge_way_out(edge));
        number = edge->next_link;
    }
    if (destination->landing_link)
        assembler_relink(&translation->code, destination->landing_link,
                         fragment ? place : translation->routines.leave);
}

static struct error *link_edge(struct cache *cache, u32 number)
{
    const struct translation *translation = &cache->translation;
    struct edge *edge = &translation->edges.items[number];
    struct destination *destination;
    TRY(find_destination(cache, edge->to, &destination));
    edge->next_link = destination->first_link;
    destination->first_link = number;
    if (destination->fragment)
        assembler_relink(&translation->code, edge->link,
                         translation->fragments.items[destination->fragment].place);
    return NULL;
}

static struct error *add_landing(struct cache *cache, u64 address)
{
    struct destination *destination;
    TRY(find_destination(cache, address, &destination));
    if (destination->landing_link)
        return NULL;
    struct translation *translation = &cache->translation;
    u32 *chain = &cache_memory_lookup(&cache->memory)[address % LOOKUP_SLOTS], place;
    TRY(translation_add_landing(translation, address, *chain, &place, &destination->landing_link));
    if (destination->fragment)
        assembler_relink(&translation->code, destination->landing_link,
                         translation->fragments.items[destination->fragment].place);
    __atomic_store_n(chain, place, __ATOMIC_RELEASE);
    return NULL;
}

static struct error *add_fragment(struct cache *cache, const struct fragment_plan *plan,
                                  u32 *number)
{
    struct translation *translation = &cache->translation;
    struct map_entry *page;
    TRY_ALLOC(page = map_get(&cache->pages, align_down(plan->start, CODE_PAGE), 0));
    TRY(translation_add_fragment(translation, plan));
    struct fragment *fragment = vec_last(&translation->fragments);
    *number = (u32)translation->fragments.count - 1;
    fragment->next_in_page = (u32)page->value;
    page->value = *number;
    for (u32 edge = fragment->first_edge; edge < translation->edges.count; edge++)
        if (translation->edges.items[edge].link)
            TRY(link_edge(cache, edge));
    struct destination *destination;
    TRY(find_destination(cache, plan->start, &destination));
    relink_all(cache, destination, *number);
    return NULL;
}

static struct destination *known_destination(const struct cache *cache, u64 address)
{
    const struct map_entry *entry = map_find(&cache->addresses, address, 0);
    return entry ? &cache->destinations.items[entry - cache->addresses.entries.items] : NULL;
}

static u32 fragment_at(const struct cache *cache, u64 address)
{
    const struct destination *destination = known_destination(cache, address);
    return destination ? destination->fragment : 0;
}

static void invalidate_in_page(struct cache *cache, struct map_entry *page, u64 start, u64 end)
{
    u32 first = (u32)page->value;
    for (u32 *number = &first; *number;) {
        struct fragment *fragment = &cache->translation.fragments.items[*number];
        if (fragment->start < end && start < fragment->start + fragment->size) {
            relink_all(cache, known_destination(cache, fragment->start), 0);
            *number = fragment->next_in_page;
        } else {
            number = &fragment->next_in_page;
        }
    }
    page->value = first;
}

void cache_invalidate(struct cache *cache, u64 start, u64 end)
{
    u64 first = align_down(start - MIN(start, FORM_MAX_LENGTH), CODE_PAGE);
    for (u64 address = first; address < end; address += CODE_PAGE) {
        struct map_entry *page = map_find(&cache->pages, address, 0);
        if (page)
            invalidate_in_page(cache, page, start, end);
    }
}

/* Planning */

static enum obstacle obstacle_of(const struct instruction_form *form)
{
    if (form->kind == FORM_SYSCALL)
        return OBSTACLE_SYSCALL;
    return form->kind > FORM_BRANCH ? OBSTACLE_INSTRUCTION : OBSTACLE_NONE;
}

static bool ends_fragment(const struct instruction_form *form, const struct code_window *window,
                          u64 address)
{
    /* It may be about to rewrite what follows it. */
    if (window->is_volatile && form->is_rip_relative &&
        form->operand - address < FRAGMENT_MAX_BYTES)
        return true;
    return form->kind == FORM_LAST ||
           (form->kind == FORM_BRANCH && form->branch != BRANCH_CONDITIONAL);
}

/* The bytes that a fragment may hold: none that a planted breakpoint would change. */
static size_t usable_size(const struct cache *cache, const struct code_window *window, u64 start)
{
    const struct breakpoint *next = breakpoints_from(&cache->view->breakpoints, start);
    size_t size = MIN(window->size, FRAGMENT_MAX_BYTES);
    return next ? MIN(size, next->address - start) : size;
}

/* `obstacle` is what ended the plan, which matters if that is empty. */
static struct error *fill_plan(struct cache *cache, pid_t tid, const struct code_window *window,
                               struct fragment_plan *plan, enum obstacle *obstacle)
{
    size_t usable = usable_size(cache, window, plan->start), conditionals = 0;
    while (plan->count < FRAGMENT_MAX_INSTRUCTIONS && conditionals < FRAGMENT_MAX_CONDITIONALS) {
        u64 address = plan->start + plan->size;
        struct instruction_form *form = &plan->forms[plan->count];
        struct bytes code = {window->bytes + plan->size, usable - plan->size};
        if (rseq_sections_find(&cache->view->sections, address))
            *obstacle = OBSTACLE_RSEQ;
        else if (code.size && instruction_form_decode(code, address, form))
            *obstacle = obstacle_of(form);
        else
            *obstacle = OBSTACLE_INSTRUCTION;
        if (*obstacle)
            break;
        if (instruction_form_loads_address(form) && rseq_may_be_descriptor(form->operand))
            TRY(code_view_probe_rseq(cache->view, tid, form->operand, address));
        plan->count++;
        plan->size += form->length;
        conditionals += form->branch == BRANCH_CONDITIONAL;
        if (ends_fragment(form, window, address))
            break;
    }
    return NULL;
}

static struct error *translate(struct cache *cache, const struct tracee *tracee, u64 address,
                               enum code_freshness freshness, u32 *fragment,
                               enum obstacle *obstacle)
{
    *fragment = 0;
    struct code_window window;
    TRY(code_view_read(cache->view, tracee, address, freshness, &window));
    struct fragment_plan plan; /* too large to clear */
    plan.start = address;
    plan.bytes = window.bytes;
    plan.size = plan.count = 0;
    plan.version = cache->view->announcer.version;
    plan.is_checked = window.is_volatile || cache->checks_all_code;
    TRY(fill_plan(cache, tracee->tid, &window, &plan, obstacle));
    if (!plan.count)
        return NULL;
    *obstacle = plan.is_checked && !window.is_readable ? OBSTACLE_INSTRUCTION : OBSTACLE_NONE;
    return *obstacle ? NULL : add_fragment(cache, &plan, fragment);
}

/* Looking ahead */

size_t cache_room(const struct cache *cache)
{
    return cache->memory.size.code - assembler_place(&cache->translation.code);
}

static bool make_room(struct cache *cache)
{
    if (cache_room(cache) < ROOM_NEEDED)
        return false;
    cache_memory_populate(&cache->memory, assembler_place(&cache->translation.code) + ROOM_NEEDED);
    return true;
}

struct guesses {
    struct guess {
        u64 address;
        bool is_return;
    } queue[GUESSES_MAX];
    size_t next, count;
};

static void add_guess(struct guesses *guesses, u64 address, bool is_return)
{
    if (guesses->count < GUESSES_MAX)
        guesses->queue[guesses->count++] = (struct guess){address, is_return};
}

/* The last edge first: it is the likeliest. */
static void guess_after(const struct cache *cache, u32 number, struct guesses *guesses)
{
    const struct fragment *fragment = &cache->translation.fragments.items[number];
    for (u32 i = fragment->edge_count; i-- > 0;) {
        const struct edge *edge = &cache->translation.edges.items[fragment->first_edge + i];
        if (edge->link)
            add_guess(guesses, edge->to, false);
        if (edge->kind == BRANCH_CALL || edge->kind == BRANCH_INDIRECT_CALL)
            add_guess(guesses, edge->start + edge->end, true);
    }
}

static struct error *translate_ahead(struct cache *cache, const struct cache_request *request,
                                     u32 fragment)
{
    struct guesses guesses;
    guesses.next = guesses.count = 0;
    guess_after(cache, fragment, &guesses);
    for (u32 made = 0; made < request->ahead && guesses.next < guesses.count && make_room(cache);) {
        struct guess guess = guesses.queue[guesses.next++];
        if (guess.is_return)
            TRY(add_landing(cache, guess.address));
        if (fragment_at(cache, guess.address))
            continue;
        enum obstacle obstacle;
        TRY(translate(cache, request->tracee, guess.address, CODE_AS_KNOWN, &fragment, &obstacle));
        if (fragment) {
            guess_after(cache, fragment, &guesses);
            made++;
        }
    }
    return NULL;
}

static struct error *translate_wanted(struct cache *cache, const struct cache_request *request,
                                      enum obstacle *obstacle)
{
    u32 fragment;
    TRY(translate(cache, request->tracee, request->address, CODE_LIKELY, &fragment, obstacle));
    if (!fragment && cache->checks_all_code) /* no check will say if the obstacle is out of date */
        TRY(translate(cache, request->tracee, request->address, CODE_CERTAIN, &fragment, obstacle));
    return fragment ? translate_ahead(cache, request, fragment) : NULL;
}

static struct error *recheck(struct cache *cache, const struct cache_request *request)
{
    u32 fragment = fragment_at(cache, request->address);
    struct code_window window;
    if (!fragment || !cache->translation.fragments.items[fragment].is_checked)
        return NULL;
    return code_view_read(cache->view, request->tracee, request->address, CODE_CERTAIN, &window);
}

struct error *cache_find(struct cache *cache, const struct cache_request *request, u32 *place,
                         enum obstacle *obstacle)
{
    *obstacle = OBSTACLE_NONE;
    if (breakpoints_find(&cache->view->breakpoints, request->address))
        *obstacle = OBSTACLE_BREAKPOINT;
    else if (request->is_suspect)
        TRY(recheck(cache, request));
    /* Looking ahead can find that the code has changed, and drop the fragment again. */
    while (!*obstacle) {
        if (!make_room(cache)) {
            *obstacle = OBSTACLE_FULL;
            break;
        }
        if (request->is_indirect)
            TRY(add_landing(cache, request->address));
        u32 fragment = fragment_at(cache, request->address);
        *place = cache->translation.fragments.items[fragment].place;
        if (fragment)
            break;
        TRY(translate_wanted(cache, request, obstacle));
    }
    return NULL;
}

/* The cache as a whole */

static void free_tables(struct cache *cache)
{
    translation_free(&cache->translation);
    map_free(&cache->addresses);
    map_free(&cache->pages);
    vec_free(&cache->destinations);
}

struct error *cache_flush(struct cache *cache)
{
    cache_memory_release(&cache->memory);
    cache->prepared_contexts = 0;
    free_tables(cache);
    code_view_trim(cache->view);
    TRY(translation_start(&cache->translation, &cache->memory));
    return routines_write(&cache->translation, &cache->memory);
}

struct error *cache_check_stack(const struct tracee *tracee)
{
    if (!tracee_has_shadow_stack(tracee))
        return NULL;
    return error_remedy(error_new("thread %d has a shadow stack", tracee->tid),
                        "run it with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK");
}

static void on_changed(void *cache, u64 start, u64 end)
{
    cache_invalidate(cache, start, end);
}

struct error *cache_create(const struct cache_options *options, struct code_view *view,
                           struct tracee *tracee, struct cache **created)
{
    if (!translation_is_supported())
        return error_remedy(error_new("the code cache needs a processor with SSE 4.2"),
                            "in a virtual machine, pass the host's processor model through");
    if (!view->has_current_maps)
        TRY(code_view_update_maps(view, tracee->tid));
    OWNED(cache) cache = calloc(1, sizeof *cache);
    TRY_ALLOC(cache);
    cache->view = view;
    cache->checks_all_code = options->checks_all_code;
    TRY(cache_memory_map(&cache->memory, options->size, tracee, &view->maps));
    TRY(cache_flush(cache));
    view->changed = on_changed;
    view->context = cache;
    *created = TAKE(cache);
    return NULL;
}

void cache_close(struct cache *cache)
{
    if (cache->view->context == cache)
        cache->view->changed = NULL;
    cache_memory_close(&cache->memory);
    free_tables(cache);
    free(cache);
}

struct context *cache_take_context(struct cache *cache, size_t *index)
{
    size_t word = 0;
    if (cache->visitors == cache->memory.size.contexts)
        return NULL;
    while (cache->taken_contexts[word] == UINT64_MAX)
        word++;
    unsigned bit = (unsigned)__builtin_ctzll(~cache->taken_contexts[word]);
    cache->taken_contexts[word] |= UINT64_C(1) << bit;
    cache->visitors++;
    *index = word * 64 + bit;
    if (*index == cache->prepared_contexts)
        routines_prepare_context(&cache->translation, &cache->memory, cache->prepared_contexts++);
    return cache_memory_context(&cache->memory, *index);
}

void cache_return_context(struct cache *cache, size_t index)
{
    cache->taken_contexts[index / 64] &= ~(UINT64_C(1) << index % 64);
    cache->visitors--;
}
