#include "record/file/jit_folder.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"

/* A JIT announces its dump by mapping it executable, which a noexec mount refuses. */
static bool create_in(struct jit_folder *folder, const char *parent)
{
    struct statvfs mount;
    AUTO_FREE char *full = parent ? realpath(parent, NULL) : NULL;
    if (!full || starts_with(full, "/dev") || statvfs(full, &mount) != 0 ||
        (mount.f_flag & ST_NOEXEC))
        return false;
    snprintf(folder->assignment, sizeof folder->assignment, "JITDUMPDIR=%s/.perfloom-jit-XXXXXX",
             full);
    folder->path = mkdtemp(strchr(folder->assignment, '=') + 1);
    /* Like /tmp but unlistable, so that a command which changes its user can still write. */
    if (folder->path)
        chmod(folder->path, S_ISVTX | S_IRWXU | S_IWGRP | S_IXGRP | S_IWOTH | S_IXOTH);
    return folder->path != NULL;
}

void jit_folder_open(struct jit_folder *folder, const char *recording_path)
{
    const char **variable = folder->variables;
    if (!getenv("PERFLOOM_JIT"))
        *variable++ = "PERFLOOM_JIT=dump";
    folder->path = getenv("JITDUMPDIR");
    if (folder->path && *folder->path)
        return;

    /* Beside the recording first: a command with a private /tmp can still see that. */
    char beside[PATH_MAX];
    path_folder(recording_path, beside, sizeof beside);
    folder->path = NULL;
    folder->is_ours = create_in(folder, beside) || create_in(folder, getenv("TMPDIR")) ||
                      create_in(folder, "/tmp") || create_in(folder, "/var/tmp");
    if (folder->is_ours)
        *variable = folder->assignment;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void jit_folder_close(struct jit_folder *folder)
{
    enum { OPEN_FOLDERS = 8 };
    if (folder->is_ours && folder->must_stay)
        rmdir(folder->path); /* only if it is empty */
    else if (folder->is_ours)
        nftw(folder->path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    *folder = (struct jit_folder){0};
}
