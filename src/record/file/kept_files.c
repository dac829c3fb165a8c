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
#include "record/file/jit_watch.h"

struct kept_file {
    u32 kind, pid;
    const char *path;
    int fd;
    bool is_held; /* a binary that is attached only if it has gone from its path */
};

/* Beyond these, a binary that goes away during the recording is lost. */
enum { MOST_HELD_BINARIES = 256, LARGEST_HELD_BINARY = 256 << 20 };

struct kept_files {
    struct perf_writer *writer;
    struct warnings *warnings;
    bool has_vdso;
    struct map seen;            /* by device and inode */
    struct interner identified; /* paths that are in the build id table */
    VEC(struct kept_file) files;
    size_t held_count;
    struct jit_watch jits;
    struct arena arena;
};

struct error *kept_files_create(struct perf_writer *writer, struct warnings *warnings,
                                struct kept_files **kept)
{
    TRY_ALLOC(*kept = malloc(sizeof **kept));
    **kept = (struct kept_files){.writer = writer, .warnings = warnings, .jits = jit_watch_start()};
    return NULL;
}

void kept_files_close(struct kept_files *kept)
{
    if (!kept)
        return;
    vec_for_each (file, &kept->files)
        fd_close(&file->fd);
    jit_watch_free(&kept->jits);
    vec_free(&kept->files);
    map_free(&kept->seen);
    interner_free(&kept->identified);
    arena_free(&kept->arena);
    free(kept);
}

struct error *kept_files_add(struct kept_files *kept, enum perf_attachment_kind kind, u32 pid,
                             const char *path, int fd)
{
    struct kept_file file = {kind, pid, arena_text(&kept->arena, path), fd, false};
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
        return jit_watch_add_memory(&kept->jits, mmap);
    TRY(map_set(&kept->seen, status.st_dev, status.st_ino, 0));
    if (is_dump)
        return jit_watch_add_dump(&kept->jits, mmap->pid, mmap->path, dup(fd));
    bool is_held = is_within_reach(mmap->path, &status);
    /* Without a build id, a reader could not tell it from the file that takes its place. */
    if (is_held && (!mmap->build_id.size || kept->held_count == MOST_HELD_BINARIES ||
                    status.st_size > LARGEST_HELD_BINARY))
        return NULL;
    TRY(kept_files_add(kept, PERF_ATTACHMENT_ELF, mmap->pid, mmap->path, dup(fd)));
    vec_last(&kept->files)->is_held = is_held;
    kept->held_count += is_held;
    return NULL;
}

static struct error *observe_mapping(struct kept_files *kept, const struct perf_record *record)
{
    struct perf_mmap mmap;
    TRY(perf_mmap_parse(record, &mmap));
    if (mmap.pid == PERF_NO_ID || !(mmap.protection & PROT_EXEC))
        return NULL;
    if (!record->origin.time)
        TRY(jit_watch_add_attached(&kept->jits, mmap.pid));
    /* It gets no build id: given one, perf would look only in its cache and not use its own. */
    kept->has_vdso |= same_text(mmap.path, VDSO_MAPPING_NAME);
    TRY(identify(kept, mmap.path, &mmap.build_id));
    if (mapping_is_anonymous(mmap.path) && !mmap.build_id.size)
        return jit_watch_add_memory(&kept->jits, &mmap);
    return mmap.path[0] == '/' ? inspect_file(kept, &mmap) : NULL;
}

static struct error *observe_task(struct kept_files *kept, const struct perf_record *record)
{
    struct perf_task task;
    TRY(perf_task_parse(record, &task));
    return jit_watch_add_task(&kept->jits, record->type, &task);
}

struct error *kept_files_observe_sample(struct kept_files *kept, const struct perf_sample *sample)
{
    return jit_watch_add_sample(&kept->jits, sample);
}

struct error *kept_files_observe(struct kept_files *kept, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
        return observe_mapping(kept, record);
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        return observe_task(kept, record);
    if (record->type != PERF_RECORD_SAMPLE || !kept->jits.undumped_count)
        return NULL;
    /* One of another event than the first may have other fields. */
    struct perf_sample sample;
    return error_discard(perf_sample_parse(record, &sample))
               ? NULL
               : kept_files_observe_sample(kept, &sample);
}

struct error *kept_files_poll(struct kept_files *kept)
{
    return jit_watch_poll(&kept->jits);
}

static bool attach_file(struct kept_files *kept, const struct kept_file *file)
{
    struct stat status;
    if (file->is_held && (fstat(file->fd, &status) != 0 || is_within_reach(file->path, &status)))
        return false;
    SCOPED(file_view_close) struct file_view view = {0};
    if (warnings_add_error(kept->warnings, file_view_from_fd(file->fd, file->path, &view)))
        return false;
    perf_writer_attach(kept->writer,
                       &(struct perf_attachment){file->kind, file->pid, file->path, view.bytes});
    return true;
}

struct error *kept_files_attach(struct kept_files *kept, const char *jit_folder,
                                u32 *jit_file_count)
{
    TRY(jit_watch_attach(&kept->jits, jit_folder, kept->writer, kept->warnings, jit_file_count));
    vec_for_each (file, &kept->files)
        *jit_file_count += attach_file(kept, file) && file->kind == PERF_ATTACHMENT_JITDUMP;
    if (kept->has_vdso)
        perf_writer_attach(kept->writer, &(struct perf_attachment){PERF_ATTACHMENT_VDSO, 0,
                                                                   VDSO_MAPPING_NAME, host_vdso()});
    return NULL;
}
