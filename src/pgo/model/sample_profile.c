#include "pgo/model/sample_profile.h"

/* Opens a zeroed gap at `index` of a SORTED array and points to it; NULL when memory runs out. */
#define sorted_insert(profile, array, index)                                                       \
    ((__typeof__((array)->items))open_gap(&(profile)->arena, &(array)->items, &(array)->count,     \
                                          &(array)->capacity, index, sizeof *(array)->items))

#define sorted_remove(array, index, removed)                                                       \
    memmove((array)->items + (index), (array)->items + (index) + (removed),                        \
            (((array)->count -= (removed)) - (index)) * sizeof *(array)->items)

/* How many items have `field < key`. */
#define count_below(array, field, key)                                                             \
    (key ? count_up_to((array)->items, (array)->count, field, (key)-1) : 0)

static void *open_gap(struct arena *arena, void *items_pointer, u32 *count, u32 *capacity,
                      size_t index, size_t item_size)
{
    u8 *items;
    memcpy(&items, items_pointer, sizeof items);
    if (*count == *capacity) {
        u32 larger = *capacity ? *capacity * 2 : 2;
        u8 *moved = larger ? arena_array(arena, larger, item_size) : NULL;
        if (!moved)
            return NULL;
        items = *count ? memcpy(moved, items, *count * item_size) : moved;
        memcpy(items_pointer, &items, sizeof items);
        *capacity = larger;
    }
    u8 *gap = items + index * item_size;
    memmove(gap + item_size, gap, ((*count)++ - index) * item_size);
    return memset(gap, 0, item_size);
}

void sample_profile_free(struct sample_profile *profile)
{
    arena_free(&profile->arena);
    map_free(&profile->roots);
    profile->root = (struct context_node){0};
}

struct error *sample_profile_start_filling(struct sample_profile *profile)
{
    vec_for_each (child, &profile->root.children)
        TRY(map_set(&profile->roots, child->key, 0, (uintptr_t)child->node));
    profile->is_filling = true;
    return NULL;
}

static int compare_children(const void *a, const void *b)
{
    const struct context_child *left = a, *right = b;
    return COMPARE(left->key, right->key);
}

void sample_profile_end_filling(struct sample_profile *profile)
{
    vec_sort(&profile->root.children, compare_children);
    map_free(&profile->roots);
    profile->is_filling = false;
}

static bool is_unsorted(const struct sample_profile *profile, const struct context_node *parent)
{
    return profile->is_filling && parent == &profile->root;
}

static bool has_samples_below(const struct context_node *node)
{
    vec_for_each (child, &node->children)
        if (child->node->samples || has_samples_below(child->node))
            return true;
    return false;
}

bool sample_profile_is_empty(const struct sample_profile *profile)
{
    return !has_samples_below(&profile->root);
}

static struct error *merge_below(struct sample_profile *profile, struct context_node *into,
                                 const struct context_node *from)
{
    vec_for_each (child, &from->children) {
        const struct context_node *source = child->node;
        struct context_node *node;
        TRY_ALLOC(node = context_child(profile, into, source->call, source->name));
        if (source->samples) {
            TRY_ALLOC(context_samples(profile, node));
            node->samples->attributes |= source->samples->attributes;
            TRY(samples_merge(profile, node->samples, source->samples));
        }
        TRY(merge_below(profile, node, source));
    }
    return NULL;
}

struct error *sample_profile_merge(struct sample_profile *into, const struct sample_profile *from)
{
    TRY(sample_profile_start_filling(into));
    struct error *error = merge_below(into, &into->root, &from->root);
    sample_profile_end_filling(into);
    return error;
}

void sample_profile_note_refusal(struct sample_profile *profile, u32 name, u64 total)
{
    if (total > profile->refused_total) {
        profile->refused_total = total;
        profile->refused_name = name;
    }
}

static void scale_samples(struct function_samples *samples, u64 factor)
{
    samples->total = multiply_saturating(samples->total, factor);
    samples->head = multiply_saturating(samples->head, factor);
    vec_for_each (body, &samples->body)
        body->count = multiply_saturating(body->count, factor);
    vec_for_each (target, &samples->targets)
        target->count = multiply_saturating(target->count, factor);
    vec_for_each (inlinee, &samples->inlinees)
        scale_samples(inlinee->samples, factor);
}

static void scale_below(struct context_node *node, u64 factor)
{
    if (node->samples)
        scale_samples(node->samples, factor);
    vec_for_each (child, &node->children)
        scale_below(child->node, factor);
}

void sample_profile_scale(struct sample_profile *profile, u64 factor)
{
    scale_below(&profile->root, factor);
}

u64 context_key(const struct name_table *names, place call, u32 name)
{
    return name_guid(names, name) + 33 * (call << 32 | call >> 32);
}

struct context_node *context_find_child(const struct context_node *parent, u64 key)
{
    const struct context_child *child = vec_floor(&parent->children, key, key);
    return child && child->key == key ? child->node : NULL;
}

struct error *context_attach(struct sample_profile *profile, struct context_node *parent,
                             struct context_node *child)
{
    u64 key = context_key(profile->names, child->call, child->name);
    size_t index = parent->children.count;
    if (is_unsorted(profile, parent))
        TRY(map_set(&profile->roots, key, 0, (uintptr_t)child));
    else
        index = count_below(&parent->children, key, key);
    struct context_child *slot;
    TRY_ALLOC(slot = sorted_insert(profile, &parent->children, index));
    *slot = (struct context_child){key, child};
    child->parent = parent;
    return NULL;
}

void context_detach(struct context_node *parent, u64 key)
{
    size_t index = count_below(&parent->children, key, key);
    if (index < parent->children.count && parent->children.items[index].key == key)
        sorted_remove(&parent->children, index, 1);
}

struct context_node *context_child(struct sample_profile *profile, struct context_node *parent,
                                   place call, u32 name)
{
    u64 key = context_key(profile->names, call, name);
    struct context_node *node = is_unsorted(profile, parent)
                                    ? map_find_pointer(&profile->roots, key, 0)
                                    : context_find_child(parent, key);
    if (node || !(node = arena_alloc(&profile->arena, sizeof *node)))
        return node;
    *node = (struct context_node){.name = name, .call = call};
    return error_discard(context_attach(profile, parent, node)) ? NULL : node;
}

struct context_node *context_of_frames(struct sample_profile *profile, const u32 *frames,
                                       size_t count)
{
    struct context_node *node = &profile->root;
    for (size_t i = 0; node && i < count; i++)
        node = context_child(profile, node, i ? frame_place(profile->names, frames[i - 1]) : 0,
                             frame_name(profile->names, frames[i]));
    return node;
}

static struct function_samples *new_samples(struct sample_profile *profile, u32 name)
{
    struct function_samples *samples = arena_alloc(&profile->arena, sizeof *samples);
    if (samples)
        samples->name = name;
    return samples;
}

struct function_samples *context_samples(struct sample_profile *profile, struct context_node *node)
{
    if (node && !node->samples)
        node->samples = new_samples(profile, node->name);
    return node ? node->samples : NULL;
}

struct error *sample_profile_contexts(const struct sample_profile *profile, context_vec *nodes)
{
    const struct context_node *node = &profile->root;
    for (size_t next = nodes->count;; node = nodes->items[next++]) {
        vec_for_each (child, &node->children)
            TRY(vec_push(nodes, child->node));
        if (next == nodes->count)
            return NULL;
    }
}

struct function_samples *top_level_samples(struct sample_profile *profile, u32 name)
{
    return context_samples(profile, context_child(profile, &profile->root, 0, name));
}

struct function_samples *samples_inlinee(struct sample_profile *profile,
                                         struct function_samples *samples, place where, u32 name)
{
    if (!samples)
        return NULL;
    size_t index = count_below(&samples->inlinees, where, where);
    for (; index < samples->inlinees.count; index++) {
        const struct inlinee *other = &samples->inlinees.items[index];
        if (other->where == where && other->samples->name == name)
            return other->samples;
        if (other->where != where || name_compare(profile->names, other->samples->name, name) > 0)
            break;
    }
    struct function_samples *inner = new_samples(profile, name);
    struct inlinee *slot = inner ? sorted_insert(profile, &samples->inlinees, index) : NULL;
    if (!slot)
        return NULL;
    *slot = (struct inlinee){where, inner};
    return inner;
}

u64 *samples_body(struct sample_profile *profile, struct function_samples *samples, place where)
{
    size_t index = count_below(&samples->body, where, where);
    if (index < samples->body.count && samples->body.items[index].where == where)
        return &samples->body.items[index].count;
    struct body_count *slot = sorted_insert(profile, &samples->body, index);
    if (!slot)
        return NULL;
    slot->where = where;
    return &slot->count;
}

struct error *samples_add_body(struct sample_profile *profile, struct function_samples *samples,
                               place where, u64 count)
{
    u64 *body;
    TRY_ALLOC(body = samples_body(profile, samples, where));
    count_add(body, count);
    return NULL;
}

/* Says whether the target exists, and where it is or belongs. */
static bool find_target(const struct function_samples *samples, place where, u32 name,
                        size_t *index)
{
    for (*index = count_below(&samples->targets, where, where); *index < samples->targets.count;
         ++*index) {
        const struct call_target *target = &samples->targets.items[*index];
        if (target->where != where || target->name >= name)
            return target->where == where && target->name == name;
    }
    return false;
}

struct error *samples_add_target(struct sample_profile *profile, struct function_samples *samples,
                                 place where, u32 name, u64 count)
{
    size_t index;
    if (!find_target(samples, where, name, &index)) {
        TRY_ALLOC(samples_body(profile, samples, where));
        TRY_ALLOC(sorted_insert(profile, &samples->targets, index));
        samples->targets.items[index] = (struct call_target){where, 0, name};
    }
    count_add(&samples->targets.items[index].count, count);
    return NULL;
}

u64 samples_target_count(const struct function_samples *samples, place where, u32 name)
{
    size_t index;
    return find_target(samples, where, name, &index) ? samples->targets.items[index].count : 0;
}

u64 samples_remove_call(struct function_samples *samples, place where, u32 name)
{
    struct body_count *body = vec_floor(&samples->body, where, where);
    if (!body || body->where != where)
        return 0;
    size_t index;
    u64 count = 0;
    if (find_target(samples, where, name, &index)) {
        count = MIN(samples->targets.items[index].count, body->count);
        sorted_remove(&samples->targets, index, 1);
    }
    body->count -= count;
    if (body->count)
        return count;
    sorted_remove(&samples->body, (size_t)(body - samples->body.items), 1);
    index = count_below(&samples->targets, where, where);
    size_t end = count_up_to(samples->targets.items, samples->targets.count, where, where);
    if (index < end)
        sorted_remove(&samples->targets, index, (u32)(end - index));
    return count;
}

struct error *samples_merge(struct sample_profile *profile, struct function_samples *into,
                            const struct function_samples *from)
{
    if (into->checksum && into->checksum != from->checksum) {
        sample_profile_note_refusal(profile, from->name, from->total);
        return NULL;
    }
    into->checksum = from->checksum;
    count_add(&into->total, from->total);
    count_add(&into->head, from->head);
    vec_for_each (body, &from->body)
        TRY(samples_add_body(profile, into, body->where, body->count));
    vec_for_each (target, &from->targets)
        TRY(samples_add_target(profile, into, target->where, target->name, target->count));
    vec_for_each (inlinee, &from->inlinees) {
        u32 count_before = into->inlinees.count;
        struct function_samples *inner;
        TRY_ALLOC(inner = samples_inlinee(profile, into, inlinee->where, inlinee->samples->name));
        if (into->inlinees.count > count_before)
            inner->attributes = inlinee->samples->attributes;
        TRY(samples_merge(profile, inner, inlinee->samples));
    }
    return NULL;
}

u64 samples_entry_estimate(const struct function_samples *samples)
{
    if (samples->head)
        return samples->head;
    const struct inlinee *first = samples->inlinees.count ? samples->inlinees.items : NULL;
    u64 count = 0;
    if (samples->body.count && (!first || samples->body.items[0].where < first->where)) {
        count = samples->body.items[0].count;
    } else {
        vec_for_each (inlinee, &samples->inlinees)
            if (inlinee->where == first->where)
                count_add(&count, samples_entry_estimate(inlinee->samples));
    }
    return count ? count : samples->total > 0;
}

u64 context_call_weight(const struct context_node *node)
{
    u64 calls = samples_target_count(node->parent->samples, node->call, node->name);
    u64 entries = samples_entry_estimate(node->samples);
    return MAX(calls, entries);
}

void samples_cover_calls(struct function_samples *samples)
{
    size_t next = 0;
    vec_for_each (body, &samples->body) {
        u64 calls = 0;
        for (; next < samples->targets.count && samples->targets.items[next].where == body->where;
             next++)
            count_add(&calls, samples->targets.items[next].count);
        body->count = MAX(body->count, calls);
    }
}

void samples_recompute_total(struct function_samples *samples)
{
    samples->total = 0;
    vec_for_each (body, &samples->body)
        count_add(&samples->total, body->count);
    vec_for_each (inlinee, &samples->inlinees) {
        samples_recompute_total(inlinee->samples);
        count_add(&samples->total, inlinee->samples->total);
    }
}
