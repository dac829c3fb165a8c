#include "kernel/trap.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

struct error *trap_set(pid_t tid, u64 address, u8 covered, bool is_planted)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno == ENOENT ? ESRCH : errno, "cannot open %s", path);
    u8 present, expected = is_planted ? covered : TRAP_OPCODE;
    u8 wanted = is_planted ? TRAP_OPCODE : covered;
    if (pread(fd, &present, 1, (off_t)address) == 1 && present == expected &&
        pwrite(fd, &wanted, 1, (off_t)address) < 0)
        return error_system(errno, "cannot write to %s", path);
    return NULL;
}
