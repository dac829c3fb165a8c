/* Preloaded into perfloom, it stands in for a kernel that has a PMU and a last-branch buffer. It
 * follows perf_event_open(2): each hardware event gets a ring with one sample, and its attr is
 * described on standard error. Every other event goes to the real kernel. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

enum { PAGE = 4096, DATA_PAGES = 256, DEPTH = 32, MOST_FDS = 4096 };

static char is_ours[MOST_FDS];

static size_t write_sample(uint64_t *words, const struct perf_event_attr *attr, uint64_t pid)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    size_t count = 1;
    words[count++] = 0x2000;
    words[count++] = pid | pid << 32;
    words[count++] = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
    if (attr->sample_type & PERF_SAMPLE_PERIOD)
        words[count++] = 1;
    if (attr->sample_type & PERF_SAMPLE_CALLCHAIN) {
        words[count++] = 2;
        words[count++] = PERF_CONTEXT_USER;
        words[count++] = 0x2000;
    }
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) {
        words[count++] = DEPTH;
        for (uint64_t i = 0; i < DEPTH; i++) {
            words[count++] = 0x1000 + i;
            words[count++] = 0x2000 + i;
            words[count++] = i % 2 ? 1 : 2; /* mispredicted or predicted */
        }
    }
    *(struct perf_event_header *)words = (struct perf_event_header){
        PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, (uint16_t)(count * sizeof *words)};
    return count * sizeof *words;
}

static long open_event(const struct perf_event_attr *attr, long pid)
{
    int fd = memfd_create("ring", MFD_CLOEXEC);
    if (fd < 0 || fd >= MOST_FDS || ftruncate(fd, (1 + DATA_PAGES) * PAGE) != 0)
        abort();
    struct perf_event_mmap_page *control =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    control->data_offset = PAGE;
    control->data_size = DATA_PAGES * PAGE;
    control->data_head = write_sample((uint64_t *)control + PAGE / sizeof(uint64_t), attr, pid);
    munmap(control, 2 * PAGE);
    if (pid)
        fprintf(stderr, "lbr: type=%u config=%llu %s=%llu filter=%#llx\n", attr->type, attr->config,
                attr->freq ? "freq" : "period", attr->sample_period, attr->branch_sample_type);
    is_ours[fd] = 1;
    return fd;
}

long syscall(long sysno, ...)
{
    long given[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(arguments, long);
    va_end(arguments);
    const struct perf_event_attr *attr = (void *)given[0];
    if (sysno == SYS_perf_event_open && attr->type == PERF_TYPE_HARDWARE)
        return open_event(attr, given[1]);
    return REAL(syscall)(sysno, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static int is_event(int fd)
{
    return fd >= 0 && fd < MOST_FDS && is_ours[fd];
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    uint64_t *argument = va_arg(arguments, uint64_t *);
    va_end(arguments);
    if (!is_event(fd))
        return REAL(ioctl)(fd, request, argument);
    if (request == PERF_EVENT_IOC_ID)
        *argument = fd;
    return 0;
}

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
    return is_event(fd) ? 0 : REAL(epoll_ctl)(epfd, op, fd, event);
}

int close(int fd)
{
    if (is_event(fd))
        is_ours[fd] = 0;
    return REAL(close)(fd);
}
