#include "common.h"

#ifdef __linux__

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "private_file.h"
#include "process.h"

bool plj_file_lock(const struct private_file *file, enum file_lock lock, short type, bool waits)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = lock, .l_len = 1};
    while (fcntl(file->fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, &range) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

uint64_t plj_file_size_limit(void)
{
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_limited ? limit.rlim_cur : UINT64_MAX;
}

static int open_own(struct private_file *file, int flags, struct perfloom_error *error)
{
    file->fd = open(file->path, flags | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);
    if (file->fd < 0 && errno == ELOOP)
        return plj_fail(error, ELOOP, "%s is a symbolic link; remove it", file->path);
    if (file->fd < 0 || fstat(file->fd, &file->status) != 0)
        return plj_fail_system(error, errno, "cannot open %s", file->path);
    if (!S_ISREG(file->status.st_mode) || file->status.st_uid != geteuid() ||
        file->status.st_nlink > 1)
        return plj_fail(error, EPERM, "%s is not a plain file of this user's alone; remove it",
                        file->path);
    plj_file_lock(file, LOCK_OF_SIZE, F_WRLCK, true);
    if (fstat(file->fd, &file->status) != 0)
        return plj_fail_system(error, errno, "cannot examine %s", file->path);
    return 0;
}

static bool is_in_use(const struct private_file *file)
{
    struct flock range = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = LOCK_OF_USE, .l_len = 1};
    return fcntl(file->fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

/* Without /proc, a map is kept since other runtimes may share it, and a dump is replaced. */
static bool is_left_over(const struct private_file *file, int flags)
{
    return file->status.st_size && !is_in_use(file) &&
           !plj_process_saw_write(&file->status, flags & O_APPEND);
}

static void drop_descriptor(struct private_file *file)
{
    /* A child that was forked meanwhile would keep the lock alive. */
    plj_file_lock(file, LOCK_OF_SIZE, F_UNLCK, false);
    close(file->fd);
    file->fd = -1;
}

int plj_file_open(struct private_file *file, int flags, struct perfloom_error *error)
{
    for (int attempt = 0; attempt < 8; attempt++) {
        int failure = open_own(file, flags, error);
        if (!failure && file->status.st_nlink && !is_left_over(file, flags)) {
            fchmod(file->fd, S_IRUSR | S_IWUSR);
            plj_file_lock(file, LOCK_OF_USE, F_RDLCK, true);
            return 0;
        }
        /* Never truncate: that would raise SIGBUS in whoever still has it mapped. */
        if (!failure && file->status.st_nlink && unlink(file->path) != 0)
            failure = plj_fail_system(error, errno, "cannot replace %s", file->path);
        if (file->fd >= 0)
            drop_descriptor(file);
        TRY(failure);
    }
    return plj_fail(error, EBUSY, "%s keeps being removed while it is opened", file->path);
}

void plj_file_close(struct private_file *file)
{
    /* A forked child may have closed the descriptor and used its number again. */
    struct stat now;
    if (file->fd >= 0 && fstat(file->fd, &now) == 0 && now.st_dev == file->status.st_dev &&
        now.st_ino == file->status.st_ino)
        close(file->fd);
    char *path = file->path;
    *file = (struct private_file){.fd = -1};
    free(path);
}

#endif
