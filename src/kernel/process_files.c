#include "kernel/process_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

static struct error *open_one(pid_t tid, const char *name, int flags, int *fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    if ((*fd = open(path, flags | O_CLOEXEC)) >= 0)
        return NULL;
    if (errno == EACCES || errno == EPERM)
        return error_remedy(error_system(EACCES, "cannot read the memory of thread %d", tid),
                            "its process is not dumpable, so run perfloom as root");
    return error_system(errno == ENOENT ? ESRCH : errno, "cannot open %s", path);
}

struct error *process_check_readable(pid_t tid)
{
    AUTO_CLOSE int fd = -1;
    return open_one(tid, "mem", O_RDONLY, &fd);
}

struct error *process_files_open(struct process_files *files, pid_t tid)
{
    if (files->are_open)
        return NULL;
    files->are_open = true;
    files->maps = files->pagemap = -1;
    struct error *error = open_one(tid, "mem", O_RDWR, &files->memory);
    if (!error)
        error = open_one(tid, "maps", O_RDONLY, &files->maps);
    if (error)
        process_files_close(files);
    else /* not every kernel has it */
        error_free(open_one(tid, "pagemap", O_RDONLY, &files->pagemap));
    return error;
}

void process_files_close(struct process_files *files)
{
    if (!files->are_open)
        return;
    fd_close(&files->memory);
    fd_close(&files->maps);
    fd_close(&files->pagemap);
    files->are_open = false;
}

bool process_files_read(const struct process_files *files, u64 address, void *buffer, size_t size)
{
    return files->are_open && pread(files->memory, buffer, size, (off_t)address) == (ssize_t)size;
}

bool process_files_write(const struct process_files *files, u64 address, const void *data,
                         size_t size)
{
    return files->are_open && pwrite(files->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool process_files_find_code(struct process_files *files, u64 address,
                             const struct proc_mapping **mapping)
{
    *mapping = &files->last;
    if (address >= files->last.start && address < files->last.end)
        return true;
    process_files_forget_mapping(files);
    int failure = files->cannot_query
                      ? ENOTTY
                      : code_mapping_query(files->maps, address, &files->last, files->last_path);
    files->cannot_query = failure == ENOTTY;
    if (failure)
        *mapping = NULL;
    return !failure || failure == ENOENT;
}

static bool is_memory(int folder, const char *link)
{
    char target[96];
    ssize_t size = readlinkat(folder, link, target, sizeof target - 1);
    target[MAX(size, 0)] = '\0';
    return starts_with(target, "/proc/") && ends_with(target, "/mem");
}

bool process_has_memory_open(pid_t tid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, fd == ANY_DESCRIPTOR ? "/proc/%d/fd" : "/proc/%d/fd/%d", tid, fd);
    if (fd != ANY_DESCRIPTOR)
        return is_memory(AT_FDCWD, path);
    DIR *folder = opendir(path);
    bool found = !folder;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = is_memory(dirfd(folder), entry->d_name);
    if (folder)
        closedir(folder);
    return found;
}
