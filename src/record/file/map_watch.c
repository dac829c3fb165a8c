#include "record/file/map_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/proc_maps.h"

struct map_watch map_watch_start(u32 pid)
{
    i64 inner_pid = pid;
    proc_status_number((pid_t)pid, "NSpid", &inner_pid);
    struct map_watch watch = {.pid = pid, .inner_pid = (u32)inner_pid, .folder = -1, .fd = -1};
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/root/tmp", pid);
    struct stat theirs, ours;
    /* The descriptor keeps a private /tmp alive after its namespace has gone. */
    if (stat(path, &theirs) == 0 &&
        (stat("/tmp", &ours) != 0 || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino))
        watch.folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return watch;
}

static void open_map(struct map_watch *watch, time_t not_before)
{
    char path[64];
    snprintf(path, sizeof path, "%sperf-%u.map", watch->folder < 0 ? "/tmp/" : "",
             watch->inner_pid);
    watch->fd = openat(watch->folder, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (watch->fd >= 0 && (fstat(watch->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
                           status.st_mtime < not_before))
        fd_close(&watch->fd);
}

struct error *map_watch_poll(struct map_watch *watch, time_t not_before)
{
    u64 earliest = watch->checked_at;
    watch->checked_at = clock_now();
    if (watch->fd < 0)
        open_map(watch, not_before);
    struct stat status;
    if (watch->fd < 0 || fstat(watch->fd, &status) != 0)
        return NULL;
    u64 size = (u64)status.st_size;
    /* A map that shrank was written anew. */
    if (watch->growth.count && size < vec_last(&watch->growth)->size)
        watch->growth.count = 0;
    if (watch->growth.count && size == vec_last(&watch->growth)->size)
        return NULL;
    return vec_push(&watch->growth, (struct perf_map_growth){earliest, clock_now(), size});
}

void map_watch_free(struct map_watch *watch)
{
    fd_close(&watch->folder);
    fd_close(&watch->fd);
    vec_free(&watch->growth);
}
