#include "record/runtime/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

static bool matches(const char *pattern, u32 pid, const char *name)
{
    char filled[128];
    const char *mark = strstr(pattern, "PID");
    snprintf(filled, sizeof filled, "%.*s%u%s", (int)(mark - pattern), pattern, pid,
             mark + strlen("PID"));
    return runtime_pattern_matches(filled, name);
}

static bool is_leftover(const struct runtime *runtime, unsigned files, u32 pid, const char *name)
{
    /* The second form of a dump's name is JavaScriptCore's. */
    return ((files & RUNTIME_MAP) && matches("perf-PID.map", pid, name)) ||
           ((files & RUNTIME_DUMP) && (matches("jit-PID.dump", pid, name) ||
                                       matches("jit-+([0-9])-PID-??????", pid, name))) ||
           ((files & RUNTIME_LOG) && runtime->log && matches(runtime->log, pid, name));
}

void leftovers_remove(const struct runtime *runtime, unsigned files, const char *folder, u32 pid,
                      u64 not_before)
{
    char number[16];
    snprintf(number, sizeof number, "-%u", pid);
    DIR *listing = files ? opendir(folder) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (strstr(entry->d_name, number) && is_leftover(runtime, files, pid, entry->d_name) &&
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && file_written_until(&status) >= not_before)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void leftovers_remove_folder(const char *path)
{
    enum { OPEN_FOLDERS = 8 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
