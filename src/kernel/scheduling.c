#include "kernel/scheduling.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/common.h"

enum { SHORTEST_SLICE_NS = 100000 };

/* The kernel's sched_attr, whose header clashes with libc's. */
struct schedule {
    u32 size, policy;
    u64 flags;
    i32 nice;
    u32 priority;
    u64 runtime, deadline, period;
};

void scheduling_ask_for_promptness(void)
{
    struct schedule schedule;
    if (syscall(SYS_sched_getattr, 0, &schedule, sizeof schedule, 0) != 0 ||
        schedule.policy != SCHED_OTHER)
        return;
    schedule.runtime = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &schedule, 0);
}
