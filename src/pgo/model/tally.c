#include "pgo/model/tally.h"

#include "pgo/model/pages.h"

/* A small table stays sparse, because a collision costs a mispredicted branch. */
enum { SMALLEST_BITS = 13 };

struct error *tally_grow(struct tally *tally, size_t extra)
{
    unsigned bits = SMALLEST_BITS;
    while ((tally->count + extra) * 8 >= (size_t)5 << bits)
        bits++;
    struct tally larger = {
        .capacity = (size_t)1 << bits, .count = tally->count, .shift = 64 - bits};
    TRY_ALLOC(larger.slots = pages_allocate(larger.capacity * sizeof *larger.slots, true));
    tally_for_each (slot, tally)
        *tally_slot_for(&larger, slot->ends, slot->rest) = *slot;
    tally_free(tally);
    *tally = larger;
    return NULL;
}

void tally_free(struct tally *tally)
{
    pages_free(tally->slots, tally->capacity * sizeof *tally->slots);
    *tally = (struct tally){0};
}
