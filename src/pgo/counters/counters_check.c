#include "pgo/counters/counters_check.h"

/* Hardware also records interrupts and signals, which start anywhere. */
enum { WARNING_PERCENT = 2 };

void counters_check_branches(const struct counters *counters, size_t first,
                             const struct profiled_binary *binary, const char *source)
{
    double total = 0, impossible = 0;
    SCOPED(map_free) struct map verdicts = {0}; /* contexts repeat a branch */
    for (size_t i = first; i < counters->all.count; i++) {
        const struct counter *branch = &counters->all.items[i];
        if (!branch->is_branch || branch->from == EXTERNAL || branch->to == EXTERNAL)
            continue;
        struct map_entry spare = {0};
        struct map_entry *verdict =
            counters->kind == CONTEXTS_NONE ? NULL : map_get(&verdicts, branch->from, branch->to);
        verdict = verdict ? verdict : &spare;
        if (!verdict->value)
            verdict->value = 1 + can_branch(&binary->code, branch->from, branch->to);
        total += (double)branch->count;
        impossible += verdict->value == 1 ? (double)branch->count : 0;
    }
    if (impossible * 100 > total * WARNING_PERCENT)
        warnings_add(
            binary->warnings,
            "%.0f%% of the branches in %s do not start at branch instructions of %s that "
            "lead to their targets, so the profile is wrong; pass the very binary that was "
            "profiled",
            100 * impossible / total, source, binary->path);
}

struct error *counters_reach(struct profile_reach *reach, const struct counters *counters,
                             struct profiled_binary *binary)
{
    vec_for_each (range, &counters->all) {
        bool is_void = counters->kind == CONTEXTS_OF_FRAMES && range->context == EMPTY_PATH;
        if (!range->is_branch)
            TRY(reach_add(reach, binary, range->to, is_void, range->count));
    }
    return NULL;
}
