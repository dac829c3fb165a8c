/* Counts what each thread runs, and keeps nothing else of it. */
#include "engine/control/policy.h"

static struct error *ran_in_cache(struct policy_thread *thread, const struct path *path)
{
    u64 tally = 0;
    for (size_t i = 0; i < path->count; i++)
        tally += path->edges[path->numbers[i]].tally;
    trace_counts_add_tally(thread->counts, tally);
    trace_counts_add_part(thread->counts, &path->part);
    return NULL;
}

static struct error *count(struct policy_thread *thread,
                           const struct placed_instruction *instruction)
{
    trace_counts_add_instruction(thread->counts, &instruction->form);
    return NULL;
}

static struct error *ran_in_place(struct policy_thread *thread,
                                  const struct placed_instruction *instruction, u64 next)
{
    (void)next;
    return count(thread, instruction);
}

static struct error *enters_call(struct policy_thread *thread,
                                 const struct placed_instruction *instruction,
                                 struct system_call *call)
{
    (void)call;
    return count(thread, instruction);
}

const struct policy counting_policy = {
    .ran_in_cache = ran_in_cache,
    .ran_in_place = ran_in_place,
    .enters_call = enters_call,
    .dies_at = count,
};
