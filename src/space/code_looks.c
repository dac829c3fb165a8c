#include "space/code_looks.h"

/* A JIT patches a call or an entry here and there, but no more than this. */
enum { MOST_PATCHED_WORDS = 4, MOST_PATCHED_PART = 4 };

static int compare_looks(const void *a, const void *b)
{
    const struct perf_code_look *left = a, *right = b;
    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left->from, right->from);
}

struct error *code_looks_add(code_look_vec *looks, struct bytes stored)
{
    TRY(vec_append(looks, stored.data, stored.size / sizeof *looks->items));
    vec_sort(looks, compare_looks);
    return NULL;
}

static u64 words_of(struct address_range function, u64 window)
{
    u64 words = 0;
    for (u64 at = 0; at < PERF_CODE_WINDOW; at += PERF_CODE_WORD)
        if (window + at + PERF_CODE_WORD > function.start && window + at < function.end)
            words |= UINT64_C(1) << at / PERF_CODE_WORD;
    return words;
}

enum code_verdict code_looks_compare(const code_look_vec *looks, struct address_range function,
                                     u64 address, u64 moment, u64 other, struct validity *validity)
{
    u64 window = align_down(address, PERF_CODE_WINDOW), own = words_of(function, window);
    u64 early = MIN(moment, other), late = MAX(moment, other);
    size_t first = window ? count_up_to(looks->items, looks->count, address, window - 1) : 0;
    size_t end = count_up_to(looks->items, looks->count, address, window);
    if (first >= end)
        return CODE_UNKNOWN;
    const struct perf_code_look *all = looks->items;
    bool is_same = all[first].from <= early && all[end - 1].until >= late;
    validity_narrow(validity, moment, other);
    validity_narrow(validity, moment, all[first].from);
    validity_narrow(validity, moment, all[end - 1].until + 1);
    u64 changed = 0;
    for (size_t i = first + 1; i < end; i++) {
        u64 after = all[i - 1].until, by = all[i].from;
        if (!(all[i].changed & own))
            continue;
        validity_narrow(validity, moment, after + 1);
        validity_narrow(validity, moment, by);
        is_same &= by <= early || after >= late;
        changed |= after >= early && by <= late ? all[i].changed & own : 0;
    }
    int count = __builtin_popcountll(changed);
    if (count > MOST_PATCHED_WORDS && count * MOST_PATCHED_PART > __builtin_popcountll(own))
        return CODE_REPLACED;
    return is_same ? CODE_SAME : CODE_UNKNOWN;
}
