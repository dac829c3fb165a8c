/* What the library must know of its process: forks, thread ids and when it began. */
#pragma once

#include "common.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <time.h>

int plj_process_watch_forks(struct perfloom_error *error);
/* Never 0, and greater in a child than in its parent. */
unsigned plj_process_generation(void);
uint32_t plj_process_tid(void);
/* Whether the file was written since this process began; `otherwise` when /proc cannot tell. */
bool plj_process_saw_write(const struct stat *file, bool otherwise);

/* For rare, slow work. It holds its owner's generation, so a lock that another thread held at a
 * fork is free in the child. All zeros is unlocked. */
struct fork_safe_lock {
    atomic_uint owner;
};

void plj_lock(struct fork_safe_lock *lock);
void plj_unlock(struct fork_safe_lock *lock);

static inline int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds(now);
}
