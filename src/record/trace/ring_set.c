#include "record/trace/ring_set.h"

struct error *ring_set_add(struct ring_set *set, u64 limit, struct trace_ring **ring)
{
    TRY(vec_reserve(&set->rings, 1));
    TRY_ALLOC(*ring = calloc(1, sizeof **ring));
    (*ring)->limit = limit;
    return vec_push(&set->rings, *ring);
}

void ring_set_remove(struct ring_set *set, struct trace_ring *ring)
{
    vec_for_each (entry, &set->rings) {
        if (*entry == ring) {
            *entry = set->rings.items[--set->rings.count];
            trace_ring_clear(ring);
            free(ring);
            return;
        }
    }
}

void ring_set_free(struct ring_set *set)
{
    while (set->rings.count)
        ring_set_remove(set, set->rings.items[0]);
    vec_free(&set->rings);
    vec_free(&set->saved_moments);
}

bool ring_set_needs_pruning(const struct ring_set *set)
{
    return set->code->size >= 2 * set->pruned_size + set->slack;
}

struct error *ring_set_prune(struct ring_set *set, struct tracing *tracing)
{
    /* Packets that are still on their way need code too, and a blocked thread's may be very old. */
    if (tracing) {
        TRY(tracing_hold_all(tracing));
        TRY(tracing_flush(tracing));
    }
    AUTO_VEC u64_vec moments = {0};
    TRY(vec_append(&moments, set->saved_moments.items, set->saved_moments.count));
    vec_for_each (ring, &set->rings)
        for (size_t i = 0; i < trace_ring_count(*ring); i++)
            TRY(vec_push(&moments, trace_ring_at(*ring, i)->moment));
    vec_sort(&moments, compare_u64);
    kept_code_prune(set->code, &moments);
    set->pruned_size = set->code->size;
    return NULL;
}
