/* A file with a foreseeable name in a folder that others may write to, and that other copies of the
 * library may be opening at the same moment. */
#pragma once

#include "common.h"

#include <sys/stat.h>

struct private_file {
    int fd; /* -1 when closed */
    char *path;
    struct stat status; /* as it was opened */
};

/* The bytes that serve as advisory locks. */
enum file_lock { LOCK_OF_SIZE, LOCK_OF_USE };

/* Opens or creates `file->path`, replacing what an earlier process with our pid left. Refuses a
 * link and another user's file. Returns with LOCK_OF_SIZE held. */
int plj_file_open(struct private_file *file, int flags, struct perfloom_error *error);
/* Also frees the path. */
void plj_file_close(struct private_file *file);

/* `type` is F_RDLCK, F_WRLCK or F_UNLCK. Without `waits` it fails if another holds the lock. */
bool plj_file_lock(const struct private_file *file, enum file_lock lock, short type, bool waits);
/* The size beyond which a write would raise SIGXFSZ. */
uint64_t plj_file_size_limit(void);
