#include "space/stack_walker.h"

#include "space/unwinder.h"

static const char guest_name[] = "[guest]";

/* Gives NULL for a guest or the hypervisor. */
static struct error *space_for(struct machine *machine, u64 context, u32 pid, u64 moment,
                               struct space **space)
{
    *space = context == (u64)PERF_CONTEXT_KERNEL ? machine->processes.kernel : NULL;
    return context == (u64)PERF_CONTEXT_USER ? machine_space(machine, pid, moment, space) : NULL;
}

static u64 context_of(const struct perf_sample *sample)
{
    if (sample->cpumode == PERF_RECORD_MISC_KERNEL)
        return (u64)PERF_CONTEXT_KERNEL;
    return (u64)(sample->cpumode <= PERF_RECORD_MISC_USER ? PERF_CONTEXT_USER : PERF_CONTEXT_GUEST);
}

static inline struct error *add_frame(struct stack_walker *walker, struct space *space, u64 address,
                                      bool is_return, u64 moment)
{
    struct machine *machine = walker->machine;
    struct stack_frame frame = {.address = address, .is_after_place = is_return && address};
    if (LIKELY(space)) {
        TRY(machine_locate(machine, space, address - frame.is_after_place, moment, &frame.place));
    } else {
        struct place place = {.address = address - frame.is_after_place};
        TRY(binaries_stand_in(&machine->binaries, MODULE_UNKNOWN, guest_name, GAP_GUEST,
                              &place.module));
        TRY(machine_place_id(machine, place, &frame.place));
    }
    return vec_push(&walker->frames, frame);
}

static void start_walk(struct stack_walker *walker)
{
    walker->frames.count = 0;
    walker->end = STACK_NOT_UNWOUND;
    walker->first_guess = 0;
}

struct error *stack_walk_leaf(struct stack_walker *walker, const struct perf_sample *sample,
                              u64 moment)
{
    start_walk(walker);
    struct space *space;
    TRY(space_for(walker->machine, context_of(sample), sample->origin.pid, moment, &space));
    return add_frame(walker, space, sample->ip, false, moment);
}

/* Other values up there are what a broken frame pointer found on the stack. */
static bool is_context_mark(u64 entry)
{
    return entry >= (u64)PERF_CONTEXT_MAX &&
           (entry == (u64)PERF_CONTEXT_USER || entry == (u64)PERF_CONTEXT_KERNEL ||
            entry == (u64)PERF_CONTEXT_HV || entry == (u64)PERF_CONTEXT_GUEST ||
            entry == (u64)PERF_CONTEXT_GUEST_KERNEL || entry == (u64)PERF_CONTEXT_GUEST_USER);
}

static struct error *follow_callchain(struct stack_walker *walker, const struct perf_sample *sample,
                                      u64 moment, bool skips_user)
{
    struct space *space;
    u64 context = context_of(sample);
    bool is_return = false, has_space = false;
    for (size_t at = 0; at < sample->callchain.size; at += sizeof(u64)) {
        u64 entry = load_u64(sample->callchain.data + at);
        if (is_context_mark(entry)) {
            context = entry;
            is_return = has_space = false;
            continue;
        }
        if (skips_user && context == (u64)PERF_CONTEXT_USER)
            continue;
        if (!has_space) {
            TRY(space_for(walker->machine, context, sample->origin.pid, moment, &space));
            for (size_t ahead = at + sizeof(u64); space && ahead < sample->callchain.size;
                 ahead += sizeof(u64))
                __builtin_prefetch(machine_cache_slot(
                    walker->machine, space, load_u64(sample->callchain.data + ahead) - 1));
        }
        TRY(add_frame(walker, space, entry, is_return, moment));
        is_return = has_space = true;
    }
    return NULL;
}

struct error *stack_walk(struct stack_walker *walker, const struct perf_sample *sample, u64 moment)
{
    start_walk(walker);
    bool unwinds = unwinder_accepts(walker->machine->file, sample);
    TRY(follow_callchain(walker, sample, moment, unwinds));
    if (unwinds)
        TRY(unwind_user_stack(walker, sample, moment));
    return walker->frames.count ? NULL : stack_walk_leaf(walker, sample, moment);
}

void stack_walker_free(struct stack_walker *walker)
{
    vec_free(&walker->frames);
    vec_free(&walker->row_by_place);
    vec_free(&walker->rows);
}
