#include "record/file/jit_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "formats/jit_files.h"
#include "kernel/proc_maps.h"

struct jit_watch jit_watch_start(void)
{
    /* No later file has a time before this, though the clock of files lags. */
    return (struct jit_watch){.started = clock_read(CLOCK_REALTIME_COARSE) + FILE_CLOCK_LAG_NS};
}

void jit_watch_free(struct jit_watch *watch)
{
    vec_for_each (process, &watch->processes) {
        fd_close(&process->tmp);
        followed_file_free(&process->map);
        vec_for_each (dump, &process->dumps)
            followed_file_free(dump);
        vec_free(&process->dumps);
        code_watch_free(&process->code);
    }
    vec_free(&watch->processes);
    map_free(&watch->process_by_pid);
    map_free(&watch->start_by_pid);
    map_free(&watch->finished_maps);
    arena_free(&watch->arena);
}

static struct jit_process *find_process(const struct jit_watch *watch, u32 pid)
{
    const struct map_entry *entry = map_find(&watch->process_by_pid, pid, 0);
    return entry && entry->value ? &watch->processes.items[entry->value - 1] : NULL;
}

static struct error *add_process(struct jit_watch *watch, u32 pid, struct jit_process **process)
{
    i64 inner_pid = pid;
    proc_status_number((pid_t)pid, "NSpid", &inner_pid);
    struct jit_process added = {
        .pid = pid,
        .inner_pid = (u32)inner_pid,
        .tmp = -1,
        .map = {.kind = PERF_ATTACHMENT_PERF_MAP, .pid = pid, .fd = -1, .stream.pid = pid}};
    TRY_ALLOC(added.map.path = arena_printf(&watch->arena, "/tmp/perf-%u.map", added.inner_pid));
    TRY(vec_push(&watch->processes, added));
    *process = vec_last(&watch->processes);
    (*process)->tmp = proc_open_private_tmp((pid_t)pid);
    watch->undumped_count++;
    return map_set(&watch->process_by_pid, pid, 0, watch->processes.count);
}

static struct error *get_process(struct jit_watch *watch, u32 pid, struct jit_process **process)
{
    return (*process = find_process(watch, pid)) ? NULL : add_process(watch, pid, process);
}

/* Process ids come round again, in a PID namespace at once, and nobody tidies /tmp. */
static bool is_left_over(const struct jit_watch *watch, u32 pid, const struct stat *status)
{
    const struct map_entry *start = map_find(&watch->start_by_pid, pid, 0);
    const struct map_entry *owner =
        map_find(&watch->finished_maps, status->st_ino, file_written_until(status));
    return file_written_until(status) < (start ? start->value : watch->started) ||
           (owner && owner->value != pid);
}

struct error *jit_watch_add_attached(struct jit_watch *watch, u32 pid)
{
    if (map_find(&watch->start_by_pid, pid, 0))
        return NULL;
    return map_set(&watch->start_by_pid, pid, 0, proc_start_time((pid_t)pid));
}

struct error *jit_watch_add_memory(struct jit_watch *watch, const struct perf_mmap *mmap)
{
    struct jit_process *process;
    TRY(get_process(watch, mmap->pid, &process));
    return code_watch_add_memory(&process->code,
                                 (struct address_range){mmap->start, mmap->start + mmap->size});
}

struct error *jit_watch_add_dump(struct jit_watch *watch, u32 pid, const char *path, int fd)
{
    AUTO_CLOSE int owned = fd;
    struct jit_process *process;
    struct followed_file dump = {
        .kind = PERF_ATTACHMENT_JITDUMP, .pid = pid, .fd = fd, .stream.pid = pid};
    TRY(get_process(watch, pid, &process));
    TRY_ALLOC(dump.path = arena_text(&watch->arena, path));
    TRY(vec_push(&process->dumps, dump));
    owned = -1;
    watch->undumped_count -= process->dumps.count == 1 && !process->has_ended;
    return followed_file_poll(vec_last(&process->dumps));
}

/* A JIT may put a new map in the place of its old one. */
static struct error *look_for_map(const struct jit_watch *watch, struct jit_process *process)
{
    struct followed_file *map = &process->map;
    const char *name = process->tmp < 0 ? map->path : path_base(map->path);
    struct stat named, held;
    if (fstatat(process->tmp, name, &named, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(named.st_mode) ||
        (map->fd >= 0 && fstat(map->fd, &held) == 0 && held.st_ino == named.st_ino))
        return NULL;
    int fd = openat(process->tmp, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    /* It is followed all the same, since the process may append to it. */
    if (!map->versions.count && is_left_over(watch, process->pid, &named))
        map->inherited = (u64)named.st_size;
    return followed_file_replace(map, fd);
}

static size_t step_count(const struct followed_file *map)
{
    size_t count = 0;
    vec_for_each (version, &map->versions)
        count += version->growth.count;
    return count;
}

static struct error *poll_process(const struct jit_watch *watch, struct jit_process *process,
                                  bool is_last)
{
    size_t steps = step_count(&process->map);
    TRY(look_for_map(watch, process));
    TRY(followed_file_poll(&process->map));
    vec_for_each (dump, &process->dumps)
        TRY(followed_file_poll(dump));
    if (process->dumps.count)
        return NULL;
    /* A map that is written in one go should be followed by a look while the process lasts. */
    enum { FIRST_STEPS = 4 };
    bool is_fresh = step_count(&process->map) > steps &&
                    vec_last(&process->map.versions)->growth.count <= FIRST_STEPS;
    code_watch_poll(&process->code, process->pid, is_fresh || is_last);
    return NULL;
}

/* Its first thread may end long before the others. */
static struct error *poll_or_end(struct jit_watch *watch, struct jit_process *process)
{
    struct stat status;
    i64 threads = 0;
    if (process->exit_time)
        proc_status_number((pid_t)process->pid, "Threads", &threads);
    TRY(poll_process(watch, process, false));
    if (!process->exit_time || threads > 1)
        return NULL;
    process->has_ended = true;
    watch->undumped_count -= !process->dumps.count;
    if (process->map.fd >= 0 && fstat(process->map.fd, &status) == 0 && !process->map.inherited)
        TRY(map_set(&watch->finished_maps, status.st_ino, file_written_until(&status),
                    process->pid));
    followed_file_finish(&process->map);
    vec_for_each (dump, &process->dumps)
        followed_file_finish(dump);
    return NULL;
}

static struct error *start_child(struct jit_watch *watch, const struct perf_task *task)
{
    /* The timer notices a fork late, so a map may be a little older. */
    enum { NOTICED_WITHIN_MS = 50 };
    u64 wall = task->time + (clock_read(CLOCK_REALTIME) - clock_now());
    TRY(map_set(&watch->start_by_pid, task->pid, 0,
                MAX(watch->started, wall - NOTICED_WITHIN_MS * NS_PER_MS)));
    struct jit_process *child = find_process(watch, task->pid);
    if (child && child->exit_time && child->exit_time < task->time) {
        TRY(map_set(&watch->process_by_pid, task->pid, 0, 0));
        child = NULL;
    }
    if (!find_process(watch, task->parent_pid))
        return NULL;
    if (!child)
        TRY(add_process(watch, task->pid, &child));
    vec_for_each (range, &find_process(watch, task->parent_pid)->code.memory)
        TRY(code_watch_add_memory(&child->code, *range));
    return NULL;
}

struct error *jit_watch_add_task(struct jit_watch *watch, u32 type, const struct perf_task *task)
{
    if (task->pid != task->tid || (type == PERF_RECORD_FORK && task->pid == task->parent_pid))
        return NULL;
    if (type == PERF_RECORD_FORK)
        return start_child(watch, task);
    struct jit_process *process = find_process(watch, task->pid);
    if (!process || process->has_ended)
        return NULL;
    process->exit_time = MAX(task->time, 1);
    return poll_or_end(watch, process);
}

struct error *jit_watch_add_sample(struct jit_watch *watch, const struct perf_sample *sample)
{
    struct jit_process *process = find_process(watch, sample->origin.pid);
    if (!process || process->dumps.count)
        return NULL;
    for (size_t at = 0; at < sample->callchain.size; at += sizeof(u64))
        TRY(code_watch_add_sample(&process->code, load_u64(sample->callchain.data + at) - 1,
                                  sample->origin.time));
    return code_watch_add_sample(&process->code, sample->ip, sample->origin.time);
}

struct error *jit_watch_poll(struct jit_watch *watch)
{
    vec_for_each (process, &watch->processes)
        if (!process->has_ended)
            TRY(poll_or_end(watch, process));
    return NULL;
}

static struct error *add_unannounced_dump(struct jit_watch *watch,
                                          const struct jit_process *process, const char *jit_folder)
{
    char cwd[64], path[PATH_MAX];
    snprintf(cwd, sizeof cwd, "/proc/%u/cwd", process->pid);
    const char *folders[] = {jit_folder, cwd, ".", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct stat status;
        if (!folders[i] || !jitdump_find_in(folders[i], process->inner_pid, path) ||
            stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
            is_left_over(watch, process->pid, &status))
            continue;
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd >= 0)
            return jit_watch_add_dump(watch, process->pid, path, fd);
    }
    return NULL;
}

struct error *jit_watch_attach(struct jit_watch *watch, const char *jit_folder,
                               struct perf_writer *writer, struct warnings *warnings, u32 *count)
{
    vec_for_each (process, &watch->processes) {
        if (!process->has_ended)
            TRY(poll_process(watch, process, true));
        if (!process->dumps.count)
            TRY(add_unannounced_dump(watch, process, jit_folder));
        TRY(followed_file_attach(&process->map, writer, warnings, count));
        vec_for_each (dump, &process->dumps)
            TRY(followed_file_attach(dump, writer, warnings, count));
        /* One that still runs may write a map yet. */
        struct perf_attachment looks = {PERF_ATTACHMENT_CODE_LOOKS, process->pid, "", {0}};
        TRY(code_watch_finish(&process->code, &looks.content));
        if (looks.content.size && (process->map.versions.count || !process->exit_time))
            perf_writer_attach(writer, &looks);
    }
    return NULL;
}
