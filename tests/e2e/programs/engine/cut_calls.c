/* Makes each call of the table in src/kernel/cut_call.c, between stretches of computing and under a
 * stream of ignored signals. Natively none returns early, and each wait ends at its time limit. */
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include "channels.h"

enum { SIZE = 1 << 20, ROUNDS = 6, LIMIT_MS = 20, MESSAGES = 24, EPOLL_PWAIT2 = 441 };

static unsigned char sent[SIZE], got[SIZE];
static struct iovec out[] = {{sent, 300001}, {sent, 0}, {sent + 300001, SIZE - 300001}};
static struct iovec in[] = {{got, 500001}, {got + 500001, SIZE - 500001}};
static const struct timespec limit = {0, LIMIT_MS * 1000000};

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static SEPARATE void work_between_calls(void)
{
    for (int i = 0; i < 300; i++)
        REQUIRE(collatz() == 111);
}

#define EACH_ROUND(condition)                                                                      \
    for (int round = 0; round < ROUNDS; round++) {                                                 \
        work_between_calls();                                                                      \
        REQUIRE(condition);                                                                        \
    }

/* Some limits count from the kernel's last tick, which in a virtual machine may be long past. */
#define TIMES_OUT(call, error)                                                                     \
    for (int round = 0; round < 2; round++) {                                                      \
        work_between_calls();                                                                      \
        double start = now(CLOCK_MONOTONIC_COARSE);                                                \
        long result = (call);                                                                      \
        REQUIRE((error) ? result == -1 && errno == (error) : result == 0);                         \
        REQUIRE(now(CLOCK_MONOTONIC) - start > LIMIT_MS / 2000.0);                                 \
    }

static void filling(void)
{
    int zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY);
    for (int i = 0; i < 8; i++) {
        EACH_ROUND(read(zero, got, SIZE) == SIZE && pread(zero, got, SIZE, 7) == SIZE);
        EACH_ROUND(readv(zero, in, 2) == SIZE && preadv(zero, in, 2, 0) == SIZE);
        EACH_ROUND(syscall(SYS_preadv2, zero, in, 2, -1L, 0, 0) == SIZE);
    }
    EACH_ROUND(read(random, got, SIZE) == SIZE && syscall(SYS_getrandom, got, SIZE, 0) == SIZE);
}

static void *drain(void *channel)
{
    static unsigned char piece[1 << 16];
    size_t total = 0;
    for (long size; (size = read(((struct channel *)channel)->from, piece, sizeof piece));
         total += size)
        REQUIRE(size > 0 && piece[0] == byte_at(total % SIZE) &&
                piece[size - 1] == byte_at((total + size - 1) % SIZE));
    REQUIRE(total % SIZE == 0);
    return NULL;
}

static int file_of_sent(void)
{
    int fd = memfd_create("sent", 0);
    REQUIRE(write(fd, sent, SIZE) == SIZE);
    return fd;
}

static void sending(void)
{
    int file = file_of_sent();
    for (enum channel_kind kind = PIPE; kind <= TCP; kind++) {
        struct channel channel = open_channel(kind);
        pthread_t reader = start_thread(drain, &channel);
        int to = channel.to;
        EACH_ROUND(write(to, sent, SIZE) == SIZE && writev(to, out, 3) == SIZE);
        EACH_ROUND(syscall(SYS_pwritev2, to, out, 3, -1L, 0, 0) == SIZE);
        if (kind != PIPE) {
            EACH_ROUND(send(to, sent, SIZE, 0) == SIZE &&
                       sendfile(to, file, &(off_t){0}, SIZE) == SIZE);
            EACH_ROUND(sendmsg(to, &(struct msghdr){.msg_iov = out, .msg_iovlen = 3}, 0) == SIZE);
        }
        close(to);
        pthread_join(reader, NULL);
    }
}

static void *feed(void *channel)
{
    for (int i = 0; i < 2 * ROUNDS; i++)
        REQUIRE(write(((struct channel *)channel)->to, sent, SIZE) == SIZE);
    return NULL;
}

static void receiving(void)
{
    for (enum channel_kind kind = STREAM; kind <= TCP; kind++) {
        struct channel channel = open_channel(kind);
        pthread_t writer = start_thread(feed, &channel);
        struct msghdr message = {.msg_iov = in, .msg_iovlen = 2};
        EACH_ROUND(recv(channel.from, got, SIZE, MSG_WAITALL) == SIZE && !memcmp(got, sent, SIZE));
        EACH_ROUND(recvmsg(channel.from, &message, MSG_WAITALL) == SIZE &&
                   !memcmp(got, sent, SIZE));
        pthread_join(writer, NULL);
    }
}

static void copying(void)
{
    int from = file_of_sent(), to = memfd_create("copy", 0);
    for (int i = 0; i < 8; i++) {
        EACH_ROUND(lseek(to, 0, SEEK_SET) == 0 && sendfile(to, from, &(off_t){0}, SIZE) == SIZE);
        EACH_ROUND(copy_file_range(from, &(off_t){0}, to, &(off_t){0}, SIZE, 0) == SIZE);
    }
    REQUIRE(pread(to, got, SIZE, 0) == SIZE && memcmp(got, sent, SIZE) == 0);
    EACH_ROUND(ftruncate(to, 0) == 0 && fallocate(to, 0, 0, SIZE) == 0);
}

static void describe_messages(struct mmsghdr *messages, struct iovec *pieces, void *data)
{
    for (int i = 0; i < MESSAGES; i++) {
        pieces[i] = (struct iovec){(char *)data + i * (SIZE / 32), SIZE / 32};
        messages[i] = (struct mmsghdr){{.msg_iov = &pieces[i], .msg_iovlen = 1}, 0};
    }
}

static void *send_messages(void *channel)
{
    struct mmsghdr messages[MESSAGES];
    struct iovec pieces[MESSAGES];
    describe_messages(messages, pieces, sent);
    EACH_ROUND(sendmmsg(((struct channel *)channel)->to, messages, MESSAGES, 0) == MESSAGES);
    return NULL;
}

static void messages(void)
{
    struct channel channel = open_channel(DATAGRAMS);
    struct mmsghdr received[MESSAGES];
    struct iovec pieces[MESSAGES];
    describe_messages(received, pieces, got);
    pthread_t writer = start_thread(send_messages, &channel);
    EACH_ROUND(recvmmsg(channel.from, received, MESSAGES, 0, NULL) == MESSAGES &&
               !memcmp(got, sent, MESSAGES * (SIZE / 32)));
    pthread_join(writer, NULL);
}

static void waits(void)
{
    int epoll = epoll_create1(0), semaphore = semget(IPC_PRIVATE, 1, 0600);
    struct epoll_event event;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    if (semaphore >= 0) {
        TIMES_OUT(semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &limit), EAGAIN);
        semctl(semaphore, 0, IPC_RMID);
    }
    TIMES_OUT(epoll_wait(epoll, &event, 1, LIMIT_MS), 0);
    TIMES_OUT(epoll_pwait(epoll, &event, 1, LIMIT_MS, &signals), 0);
    if (syscall(EPOLL_PWAIT2, epoll, &event, 1, &limit, NULL, 8) == 0)
        TIMES_OUT(syscall(EPOLL_PWAIT2, epoll, &event, 1, &limit, NULL, 8), 0);
    TIMES_OUT(sigtimedwait(&signals, NULL, &limit), EAGAIN);
    TIMES_OUT(nanosleep(&limit, NULL), 0);
    TIMES_OUT(poll(NULL, 0, LIMIT_MS), 0);
}

static void socket_limits(void)
{
    for (enum channel_kind kind = STREAM; kind < CHANNEL_KINDS; kind++) {
        struct channel channel = open_channel(kind), pipe = open_channel(PIPE);
        limit_time(channel.from, SO_RCVTIMEO, LIMIT_MS * 1000);
        TIMES_OUT(read(channel.from, got, 1), EAGAIN);
        TIMES_OUT(recvmsg(channel.from, &(struct msghdr){.msg_iov = in, .msg_iovlen = 2}, 0),
                  EAGAIN);
        if (kind > TCP)
            continue;
        TIMES_OUT(splice(channel.from, NULL, pipe.to, NULL, 1, 0), EAGAIN);
        TIMES_OUT(write(channel.to, "ab", 2) - recv(channel.from, got, 9, MSG_WAITALL), 0);
    }
    struct channel full = open_channel(STREAM);
    limit_time(full.to, SO_SNDTIMEO, LIMIT_MS * 1000);
    while (send(full.to, sent, SIZE, MSG_DONTWAIT) > 0)
        continue;
    TIMES_OUT(write(full.to, sent, SIZE), EAGAIN);

    struct sockaddr_in address;
    int listener = bound_socket(SOCK_STREAM, &address);
    REQUIRE(listen(listener, 0) == 0);
    limit_time(listener, SO_RCVTIMEO, LIMIT_MS * 1000);
    TIMES_OUT(accept(listener, NULL, NULL), EAGAIN);
    TIMES_OUT(accept4(listener, NULL, NULL, 0), EAGAIN);

    struct sockaddr local = {AF_UNIX, ""};
    socklen_t size = sizeof local;
    int busy = socket(AF_UNIX, SOCK_STREAM, 0), late = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(busy, &local, sizeof local.sa_family) == 0 && listen(busy, 0) == 0);
    REQUIRE(getsockname(busy, &local, &size) == 0 &&
            connect(socket(AF_UNIX, SOCK_STREAM, 0), &local, size) == 0);
    limit_time(late, SO_SNDTIMEO, LIMIT_MS * 1000);
    TIMES_OUT(connect(late, &local, size), EAGAIN);
}

/* One completes at once, and one a little later. */
static long collect_two(aio_context_t context)
{
    struct io_event events[2];
    int timers[2];
    struct iocb polls[2];
    for (int i = 0; i < 2; i++) {
        timers[i] = timerfd_create(CLOCK_MONOTONIC, 0);
        timerfd_settime(timers[i], 0, &(struct itimerspec){.it_value = {0, 1 + i * 4000000}}, NULL);
        polls[i] = (struct iocb){
            .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = timers[i], .aio_buf = POLLIN};
    }
    REQUIRE(syscall(SYS_io_submit, context, 2, (struct iocb *[]){polls, polls + 1}) == 2);
    return syscall(SYS_io_getevents, context, 2, 2, events, NULL);
}

static void completions(void)
{
    aio_context_t context = 0;
    struct io_event event;
    if (syscall(SYS_io_setup, 8, &context) != 0)
        exit(77);
    TIMES_OUT(syscall(SYS_io_getevents, context, 1, 1, &event, &limit), 0);
    TIMES_OUT(syscall(SYS_io_pgetevents, context, 1, 1, &event, &limit, NULL), 0);
    EACH_ROUND(collect_two(context) == 2);
}

/* Submits a timer and waits for it in one call. Returns how many have completed by then. */
static unsigned submit_and_wait(int ring, const struct io_uring_params *layout)
{
    char *rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    volatile unsigned *head = (void *)(rings + layout->cq_off.head),
                      *tail = (void *)(rings + layout->cq_off.tail);
    *entry =
        (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (unsigned long)&limit, .len = 1};
    ++*(volatile unsigned *)(rings + layout->sq_off.tail);
    REQUIRE(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    unsigned completed = *tail - *head;
    *head = *tail;
    return completed;
}

static void rings(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 4, &layout);
    struct io_uring_getevents_arg waiting = {.ts = (unsigned long)&limit};
    if (ring < 0 || !(layout.features & IORING_FEAT_EXT_ARG))
        exit(77);
    TIMES_OUT(syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
                      &waiting, sizeof waiting),
              ETIME);
    EACH_ROUND(submit_and_wait(ring, &layout) == 1);
}

static void *close_soon(void *channel)
{
    int from = ((struct channel *)channel)->from;
    REQUIRE(read(from, got, 1) == 1);
    usleep(3000);
    close(from);
    return NULL;
}

/* These are short by themselves, and going on would do harm. */
static void natural_ends(void)
{
    for (enum channel_kind kind = DATAGRAMS; kind < CHANNEL_KINDS; kind++) {
        struct channel channel = open_channel(kind);
        for (int i = 0; i < 20; i++)
            EACH_ROUND(write(channel.to, "one", 3) == 3 &&
                       recv(channel.from, got, 9, MSG_WAITALL) == 3);
    }
    for (int i = 0; i < ROUNDS; i++) {
        struct channel channel = open_channel(STREAM);
        pthread_t reader = start_thread(close_soon, &channel);
        long size = write(channel.to, sent, SIZE); /* and no SIGPIPE */
        REQUIRE(size > 0 && size < SIZE);
        pthread_join(reader, NULL);
    }
    struct channel pipe = open_channel(PIPE);
    int file = file_of_sent();
    EACH_ROUND(sendfile(pipe.to, file, &(off_t){0}, SIZE) == read(pipe.from, got, SIZE));
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"filling", filling},
                                          {"sending", sending},
                                          {"receiving", receiving},
                                          {"copying", copying},
                                          {"messages", messages},
                                          {"waits", waits},
                                          {"socket-limits", socket_limits},
                                          {"completions", completions},
                                          {"rings", rings},
                                          {"natural-ends", natural_ends},
                                          {0}};
    for (size_t i = 0; i < SIZE; i++)
        sent[i] = byte_at(i);
    alarm(100);
    start_pestering(700);
    return play_scene(scenes, argc, argv);
}
