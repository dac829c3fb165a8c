#include "record/sample/chore.h"

#include "base/clock.h"

void chore_begin(struct chore *chore)
{
    chore->begun_at = clock_now();
    chore->cpu_ns_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* Being held up must not pass for cost, or a busy machine would make the longest rests. So the cost
 * is CPU time, and the lower of two rounds, since a virtual machine's pauses count as CPU time. */
void chore_end(struct chore *chore, struct chore_pace pace)
{
    u64 cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - chore->cpu_ns_before;
    u64 rest = MIN(cost, chore->last_cost) * pace.rest_per_cost;
    rest = MAX(rest, pace.shortest_rest_ms * NS_PER_MS);
    chore->due = chore->begun_at + MIN(rest, pace.longest_rest_ms * NS_PER_MS);
    chore->last_cost = cost;
}
