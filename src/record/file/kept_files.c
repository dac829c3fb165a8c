#include "record/file/kept_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "code/elf_file.h"
#include "formats/jit_files.h"
#include "formats/jitdump_record.h"
#include "formats/mapping_name.h"
#include "kernel/host.h"
#include "record/file/map_watch.h"

struct kept_file {
    u32 kind, pid;
    const char *path;
    int fd;
};

struct jit_process {
    struct map_watch map;
    bool has_ended, has_dump;
};

struct kept_files {
    struct perf_writer *writer;
    struct warnings *warnings;
    time_t started;
    bool has_vdso;
    struct map seen;            /* by device and inode */
    struct interner identified; /* paths that are in the build id table */
    VEC(struct kept_file) files;
    VEC(struct jit_process) processes; /* those with code in memory that is no binary */
    struct map process_by_pid;
    struct map is_attached; /* by pid: it was running before the recording */
    struct arena arena;
};

struct error *kept_files_create(struct perf_writer *writer, struct warnings *warnings,
                                struct kept_files **kept)
{
    TRY_ALLOC(*kept = malloc(sizeof **kept));
    /* File times come from a coarse clock, which lags. */
    **kept = (struct kept_files){.writer = writer, .warnings = warnings, .started = time(NULL) - 1};
    return NULL;
}

void kept_files_close(struct kept_files *kept)
{
    if (!kept)
        return;
    vec_for_each (file, &kept->files)
        fd_close(&file->fd);
    vec_for_each (process, &kept->processes)
        map_watch_free(&process->map);
    vec_free(&kept->files);
    vec_free(&kept->processes);
    map_free(&kept->seen);
    map_free(&kept->process_by_pid);
    map_free(&kept->is_attached);
    interner_free(&kept->identified);
    arena_free(&kept->arena);
    free(kept);
}

static struct jit_process *find_process(const struct kept_files *kept, u32 pid)
{
    const struct map_entry *entry = map_find(&kept->process_by_pid, pid, 0);
    return entry ? &kept->processes.items[entry->value] : NULL;
}

static struct error *watch_process(struct kept_files *kept, u32 pid)
{
    if (find_process(kept, pid))
        return NULL;
    TRY(vec_push(&kept->processes, (struct jit_process){.map = map_watch_start(pid)}));
    return map_set(&kept->process_by_pid, pid, 0, kept->processes.count - 1);
}

static time_t oldest_own_file(const struct kept_files *kept, u32 pid)
{
    return map_find(&kept->is_attached, pid, 0) ? 0 : kept->started;
}

struct error *kept_files_add(struct kept_files *kept, enum perf_attachment_kind kind, u32 pid,
                             const char *path, int fd)
{
    struct kept_file file = {kind, pid, arena_text(&kept->arena, path), fd};
    struct error *error = file.path ? vec_push(&kept->files, file) : error_no_memory();
    if (error)
        close(fd);
    return error;
}

static struct error *identify(struct kept_files *kept, const char *path, const struct build_id *id)
{
    u32 index;
    if (!id->size || interner_find(&kept->identified, path, strlen(path), &index))
        return NULL;
    perf_writer_add_build_id(kept->writer, path, id, false);
    return interner_add_text(&kept->identified, path, &index);
}

static struct error *identify_image(struct kept_files *kept, const char *path, struct bytes image,
                                    bool *is_elf)
{
    OWNED(elf_file) elf = NULL;
    *is_elf = !error_discard(elf_file_open_memory(path, image, &elf));
    return *is_elf ? identify(kept, path, &elf->build_id) : NULL;
}

static int open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_mapped_file(const struct perf_mmap *mmap, struct stat *status)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "/proc/%u/root%s", mmap->pid, mmap->path);
    int fd = open_regular(path, status);
    if (fd >= 0)
        return fd;
    snprintf(path, sizeof path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, mmap->pid, mmap->start,
             mmap->start + mmap->size);
    fd = open_regular(path, status);
    return fd >= 0 ? fd : open_regular(mmap->path, status);
}

static bool is_within_reach(const char *path, const struct stat *theirs)
{
    struct stat ours;
    return stat(path, &ours) == 0 && ours.st_dev == theirs->st_dev && ours.st_ino == theirs->st_ino;
}

static struct error *keep_dump(struct kept_files *kept, u32 pid, const char *path, int fd)
{
    TRY(kept_files_add(kept, PERF_ATTACHMENT_JITDUMP, pid, path, fd));
    TRY(watch_process(kept, pid));
    find_process(kept, pid)->has_dump = true;
    return NULL;
}

static struct error *inspect_file(struct kept_files *kept, const struct perf_mmap *mmap)
{
    struct stat status;
    AUTO_CLOSE int fd = open_mapped_file(mmap, &status);
    if (fd < 0 || map_find(&kept->seen, status.st_dev, status.st_ino))
        return NULL;
    SCOPED(file_view_close) struct file_view view = {0};
    if (warnings_add_error(kept->warnings, file_view_from_fd(fd, mmap->path, &view)))
        return NULL;

    bool is_elf;
    TRY(identify_image(kept, mmap->path, view.bytes, &is_elf));
    bool is_dump = !is_elf && (jitdump_is_named(mmap->path) || jitdump_has_magic(view.bytes));
    if (!is_elf && !is_dump)
        return watch_process(kept, mmap->pid);
    TRY(map_set(&kept->seen, status.st_dev, status.st_ino, 0));
    if (is_dump)
        return keep_dump(kept, mmap->pid, mmap->path, dup(fd));
    if (!is_within_reach(mmap->path, &status))
        return kept_files_add(kept, PERF_ATTACHMENT_ELF, mmap->pid, mmap->path, dup(fd));
    return NULL;
}

static struct error *observe_mapping(struct kept_files *kept, const struct perf_record *record)
{
    struct perf_mmap mmap;
    TRY(perf_mmap_parse(record, &mmap));
    if (mmap.pid == PERF_NO_ID || !(mmap.protection & PROT_EXEC))
        return NULL;
    if (!record->origin.time)
        TRY(map_set(&kept->is_attached, mmap.pid, 0, true));
    /* It gets no build id: given one, perf would look only in its cache and not use its own. */
    kept->has_vdso |= same_text(mmap.path, VDSO_MAPPING_NAME);
    TRY(identify(kept, mmap.path, &mmap.build_id));
    if (mapping_is_anonymous(mmap.path) && !mmap.build_id.size)
        return watch_process(kept, mmap.pid);
    return mmap.path[0] == '/' ? inspect_file(kept, &mmap) : NULL;
}

static struct error *observe_task(struct kept_files *kept, const struct perf_record *record)
{
    struct perf_task task;
    TRY(perf_task_parse(record, &task));
    if (task.pid != task.tid)
        return NULL;
    if (record->type == PERF_RECORD_FORK)
        return find_process(kept, task.parent_pid) ? watch_process(kept, task.pid) : NULL;
    struct jit_process *process = find_process(kept, task.pid);
    if (!process)
        return NULL;
    process->has_ended = true;
    return map_watch_poll(&process->map, oldest_own_file(kept, task.pid));
}

struct error *kept_files_observe(struct kept_files *kept, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
        return observe_mapping(kept, record);
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        return observe_task(kept, record);
    return NULL;
}

struct error *kept_files_poll(struct kept_files *kept)
{
    vec_for_each (process, &kept->processes)
        if (!process->has_ended)
            TRY(map_watch_poll(&process->map, oldest_own_file(kept, process->map.pid)));
    return NULL;
}

static struct error *keep_unannounced_dump(struct kept_files *kept, const struct map_watch *process,
                                           const char *jit_folder)
{
    char cwd[64], path[PATH_MAX];
    snprintf(cwd, sizeof cwd, "/proc/%u/cwd", process->pid);
    const char *folders[] = {jit_folder, cwd, ".", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct stat status;
        AUTO_CLOSE int fd = folders[i] && jitdump_find_in(folders[i], process->inner_pid, path)
                                ? open_regular(path, &status)
                                : -1;
        if (fd >= 0 && status.st_mtime >= oldest_own_file(kept, process->pid))
            return kept_files_add(kept, PERF_ATTACHMENT_JITDUMP, process->pid, path, dup(fd));
    }
    return NULL;
}

static bool attach_file(struct kept_files *kept, const struct kept_file *file)
{
    SCOPED(file_view_close) struct file_view view = {0};
    if (warnings_add_error(kept->warnings, file_view_from_fd(file->fd, file->path, &view)))
        return false;
    perf_writer_attach(kept->writer,
                       &(struct perf_attachment){file->kind, file->pid, file->path, view.bytes});
    return true;
}

static bool attach_map(struct kept_files *kept, const struct map_watch *map)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%u.map", map->inner_pid);
    struct kept_file file = {PERF_ATTACHMENT_PERF_MAP, map->pid, path, map->fd};
    if (map->fd < 0 || !attach_file(kept, &file))
        return false;
    struct bytes growth = {(const u8 *)map->growth.items,
                           map->growth.count * sizeof *map->growth.items};
    perf_writer_attach(kept->writer, &(struct perf_attachment){PERF_ATTACHMENT_PERF_MAP_GROWTH,
                                                               map->pid, path, growth});
    return true;
}

struct error *kept_files_attach(struct kept_files *kept, const char *jit_folder,
                                u32 *jit_file_count)
{
    vec_for_each (process, &kept->processes) {
        TRY(map_watch_poll(&process->map, oldest_own_file(kept, process->map.pid)));
        *jit_file_count += attach_map(kept, &process->map);
        if (!process->has_dump)
            TRY(keep_unannounced_dump(kept, &process->map, jit_folder));
    }
    vec_for_each (file, &kept->files)
        *jit_file_count += attach_file(kept, file) && file->kind == PERF_ATTACHMENT_JITDUMP;
    if (kept->has_vdso)
        perf_writer_attach(kept->writer, &(struct perf_attachment){PERF_ATTACHMENT_VDSO, 0,
                                                                   VDSO_MAPPING_NAME, host_vdso()});
    return NULL;
}
