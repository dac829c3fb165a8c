#include "engine/cache/breakpoints.h"

#include "kernel/trap.h"

static size_t count_below(const struct breakpoints *breakpoints, u64 limit)
{
    return limit ? count_up_to(breakpoints->all.items, breakpoints->all.count, address, limit - 1)
                 : 0;
}

struct breakpoint *breakpoints_from(const struct breakpoints *breakpoints, u64 address)
{
    size_t index = count_below(breakpoints, address);
    return index < breakpoints->all.count ? &breakpoints->all.items[index] : NULL;
}

struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, u64 address)
{
    struct breakpoint *breakpoint = breakpoints_from(breakpoints, address);
    return breakpoint && breakpoint->address == address ? breakpoint : NULL;
}

struct error *breakpoints_add(struct breakpoints *breakpoints, u64 address)
{
    if (!breakpoints_find(breakpoints, address)) {
        TRY(vec_reserve(&breakpoints->all, 1));
        size_t index = count_below(breakpoints, address);
        struct breakpoint *place = &breakpoints->all.items[index];
        memmove(place + 1, place, (breakpoints->all.count++ - index) * sizeof *place);
        *place = (struct breakpoint){.address = address};
    }
    breakpoints_find(breakpoints, address)->uses++;
    return NULL;
}

struct error *breakpoints_remove(struct breakpoints *breakpoints, const struct tracee *tracee,
                                 u64 address)
{
    struct breakpoint *breakpoint = breakpoints_find(breakpoints, address);
    if (!breakpoint)
        return error_new("there is no breakpoint at %#" PRIx64, address);
    if (--breakpoint->uses)
        return NULL;
    breakpoints_plant(breakpoints, tracee, address, address + 1, false);
    size_t after = (size_t)(vec_last(&breakpoints->all) - breakpoint);
    memmove(breakpoint, breakpoint + 1, after * sizeof *breakpoint);
    breakpoints->all.count--;
    return NULL;
}

static void plant(struct breakpoint *breakpoint, const struct tracee *tracee, bool planted)
{
    u64 address = breakpoint->address;
    bool is_mapped = !planted || tracee_read(tracee, address, &breakpoint->covered, 1) == 1;
    bool is_set =
        is_mapped && !error_discard(trap_set(tracee->tid, address, breakpoint->covered, planted));
    breakpoint->is_planted = planted && is_set;
}

void breakpoints_plant(struct breakpoints *breakpoints, const struct tracee *tracee, u64 start,
                       u64 end, bool planted)
{
    for (size_t i = count_below(breakpoints, start); i < count_below(breakpoints, end); i++)
        if (breakpoints->all.items[i].is_planted != planted)
            plant(&breakpoints->all.items[i], tracee, planted);
}

void breakpoints_hide(const struct breakpoints *breakpoints, u64 address, u8 *bytes, size_t size)
{
    for (size_t i = count_below(breakpoints, address); i < breakpoints->all.count; i++) {
        const struct breakpoint *breakpoint = &breakpoints->all.items[i];
        u64 offset = breakpoint->address - address;
        if (offset >= size)
            break;
        if (breakpoint->is_planted && bytes[offset] == TRAP_OPCODE)
            bytes[offset] = breakpoint->covered;
    }
}

void breakpoints_free(struct breakpoints *breakpoints)
{
    vec_free(&breakpoints->all);
}
