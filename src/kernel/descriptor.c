#include "kernel/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/newer_abi.h"

/* One that cannot be seen is taken not to block. */
static u64 flags_of(pid_t tid, int fd)
{
    AUTO_FREE char *text = NULL;
    if (error_discard(file_read_text(&text, "/proc/%d/fdinfo/%d", tid, fd)))
        return O_NONBLOCK;
    const char *flags = strstr(text, "flags:");
    return flags ? strtoul(flags + strlen("flags:"), NULL, 8) : O_NONBLOCK;
}

static int option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static u64 limit(int fd, int name)
{
    struct timeval value = {0};
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return timeval_ns(value);
}

int descriptor_borrow(pid_t pid, int number)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return (int)syscall(SYS_pidfd_getfd, process, number, 0);
}

static bool borrow_socket(pid_t pid, int number, struct open_file *descriptor)
{
    AUTO_CLOSE int fd = descriptor_borrow(pid, number);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_ino != descriptor->status.st_ino)
        return false;
    struct pollfd asked = {fd, POLLPRI, 0};
    poll(&asked, 1, 0);
    descriptor->events = asked.revents;
    descriptor->is_stream = option(fd, SO_TYPE) == SOCK_STREAM;
    descriptor->is_local = option(fd, SO_DOMAIN) == AF_UNIX;
    descriptor->send_limit = limit(fd, SO_SNDTIMEO);
    descriptor->receive_limit = limit(fd, SO_RCVTIMEO);
    return true;
}

bool descriptor_read(const struct tracee *tracee, u64 number, struct open_file *descriptor)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tracee->tid, (int)number);
    *descriptor = (struct open_file){0};
    if (stat(path, &descriptor->status) != 0)
        return false;
    u64 flags = flags_of(tracee->tid, (int)number);
    descriptor->blocks = !(flags & O_NONBLOCK);
    descriptor->is_direct = flags & O_DIRECT;
    if (descriptor->blocks && S_ISSOCK(descriptor->status.st_mode) &&
        !borrow_socket(tracee->pid, (int)number, descriptor)) {
        getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
        descriptor->is_stream = strstr(protocol, "TCP") || strstr(protocol, "STREAM");
        descriptor->is_local = starts_with(protocol, "UNIX");
    }
    return true;
}
