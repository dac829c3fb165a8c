#include "pgo/check/line_weights.h"

/* Line 0 lies before its function, and offsets have 16 bits. */
enum { FIRST_NEGATIVE_OFFSET = 0x8000 };

static bool counts(place where, bool has_lines)
{
    return !has_lines || place_offset(where) < FIRST_NEGATIVE_OFFSET;
}

static struct error *add_samples(struct line_weights *weights, const struct name_table *names,
                                 const struct function_samples *samples, bool has_lines)
{
    u64 guid = name_guid(names, samples->name);
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&weights->functions, guid, 0));
    size_t index = entry->value = (u64)(entry - weights->functions.entries.items);
    if (index == weights->details.count)
        TRY(vec_push(&weights->details,
                     (struct weighed_function){samples->name, 0, samples->checksum}));
    vec_for_each (body, &samples->body) {
        if (!body->count || !counts(body->where, has_lines))
            continue;
        TRY_ALLOC(entry = map_get(&weights->places, guid, body->where));
        count_add(&entry->value, body->count);
        count_add(&weights->details.items[index].weight, body->count);
    }
    vec_for_each (target, &samples->targets)
        if (counts(target->where, has_lines))
            TRY(map_set(&weights->calls, call_pair(guid, name_guid(names, target->name)),
                        place_offset(target->where), guid));
    vec_for_each (inlinee, &samples->inlinees) {
        if (counts(inlinee->where, has_lines))
            TRY(map_set(&weights->calls, call_pair(guid, name_guid(names, inlinee->samples->name)),
                        place_offset(inlinee->where), guid));
        if (!(inlinee->samples->attributes & COPIED_INTO_BASE))
            TRY(add_samples(weights, names, inlinee->samples, has_lines));
    }
    return NULL;
}

struct error *line_weights_build(struct line_weights *weights, const struct sample_profile *profile,
                                 bool has_lines)
{
    AUTO_VEC context_vec nodes = {0};
    TRY(sample_profile_contexts(profile, &nodes));
    vec_for_each (node, &nodes)
        if ((*node)->samples)
            TRY(add_samples(weights, profile->names, (*node)->samples, has_lines));
    vec_for_each (entry, &weights->places.entries)
        weights->total += (double)entry->value;
    return NULL;
}

void line_weights_free(struct line_weights *weights)
{
    map_free(&weights->places);
    map_free(&weights->functions);
    vec_free(&weights->details);
    map_free(&weights->calls);
}

const struct weighed_function *line_weights_function(const struct line_weights *weights, u64 guid)
{
    const struct map_entry *entry = map_find(&weights->functions, guid, 0);
    return entry ? &weights->details.items[entry->value] : NULL;
}

double line_weights_overlap(const struct line_weights *a, const struct line_weights *b)
{
    double sum = 0;
    vec_for_each (own, &a->places.entries) {
        const struct map_entry *other = map_find(&b->places, own->key1, own->key2);
        if (other)
            sum += MIN((double)own->value / a->total, (double)other->value / b->total);
    }
    return sum;
}
