/* Files, sockets and terminals, and the ways to the standard output. */
#include <arpa/inet.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/perf_event.h>
#include <linux/rtnetlink.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>

#include "../cases.h"

static int pair[2];

static void make_pair(int type)
{
    CHECK(socketpair(AF_UNIX, type, 0, pair) == 0);
}

static int on_loopback(int type, struct sockaddr_in *address)
{
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    NEEDS(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

CASE(output_by_other_descriptors)
{
    int copy = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 2000), low = dup(STDOUT_FILENO);
    CHECK(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == 1);
    for (int i = 0; i < 3; i++)
        puts("lost"), dprintf(copy < 0 ? low : copy, "copy\n"), dprintf(STDERR_FILENO, "%s", "");
    SUCCEEDS(close(STDOUT_FILENO), CHECK(dup(low) == 1), puts("child"));
    CHECK(close(STDOUT_FILENO) == 0 && fcntl(low, F_DUPFD, 1) == 1);
    CHECK(writev(STDOUT_FILENO, (struct iovec[]){{"in ", 3}, {NULL, 0}, {"parts\n", 6}}, 3) == 9);
}

static int restore_output(void *copy)
{
    return dup2(*(int *)copy, STDOUT_FILENO) < 0;
}

CASE(output_is_restored_by_a_process_that_shares_descriptors)
{
    int copy = dup(STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    puts("lost"), puts("lost");
    CHECK(status_of(clone(restore_output, buffer + sizeof buffer, CLONE_FILES, &copy)) == 0);
}

static void *write_with_own_descriptors(void *unused)
{
    NEEDS(close_range(STDOUT_FILENO, STDOUT_FILENO, CLOSE_RANGE_UNSHARE) == 0);
    CHECK(dup2(random_file(0), STDOUT_FILENO) >= 0 && write(STDOUT_FILENO, "x", 1) == 1);
    return unused;
}

CASE(output_is_closed_by_a_thread_for_itself)
{
    pthread_join(start_thread(write_with_own_descriptors, NULL), NULL);
}

CASE(output_is_moved_by_the_kernel)
{
    struct stat status;
    int fd = random_file(0);
    NEEDS(fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode));
    CHECK(write(fd, "from a file\n", 12) == 12 && write(ends[1], "from a pipe\n", 12) == 12);
    CHECK(sendfile(STDOUT_FILENO, fd, &(off_t){0}, 99) == 12);
    CHECK(splice(fd, &(off_t){5}, STDOUT_FILENO, NULL, 99, 0) == 7);
    CHECK(tee(ends[0], STDOUT_FILENO, 99, 0) == 12);
    CHECK(splice(ends[0], NULL, STDOUT_FILENO, NULL, 99, 0) == 12);
    pid_t child = CHILD(usleep(9000), CHECK(write(ends[1], "late\n", 5) == 5));
    CHECK(splice(ends[0], NULL, STDOUT_FILENO, NULL, 99, 0) == 5 && status_of(child) == 0);
    CHECK(vmsplice(STDOUT_FILENO, &(struct iovec){"from memory\n", 12}, 1, 0) == 12);
}

static void *chatter(void *letter)
{
    for (int i = 0; i < 50; i++)
        CHECK(write(STDOUT_FILENO, letter, 1) == 1);
    return NULL;
}

CASE(output_of_many_at_once)
{
    CHILD(chatter("a")), CHILD(chatter("b"));
    pthread_t other = start_thread(chatter, "c");
    chatter("\n");
    CHECK(pthread_join(other, NULL) == 0 && wait(NULL) > 0 && wait(NULL) > 0);
}

CASE(output_larger_than_a_pipe)
{
    start_thread(spin, NULL);
    CHECK(write(STDOUT_FILENO, memset(buffer, '.', sizeof buffer), 300000) == 300000);
}

CASE(large_reads_in_company)
{
    const size_t size = 24 << 20;
    char *pages = map_pages(size / PAGE, MAP_PRIVATE);
    start_thread(spin, NULL);
    CHECK(read(open("/dev/zero", O_RDONLY), memset(pages, 1, size), size) == (ssize_t)size);
    pid_t child = CHILD(usleep(5000), tell());
    CHECK(read(ends[0], pages, size) == 1 && status_of(child) == 0);
}

static void *watch_buffer(void *pages)
{
    while (!*(volatile char *)pages)
        spins++;
    return NULL;
}

CASE(a_thread_watches_a_large_buffer_fill)
{
    const size_t size = 64 << 20;
    char *pages = map_pages(size / PAGE, MAP_PRIVATE);
    pthread_t watcher = start_thread(watch_buffer, pages);
    pid_t child = CHILD(usleep(9000), tell());
    CHECK(read(ends[0], pages, size) == 1 && status_of(child) == 0);
    pthread_join(watcher, NULL);
    printf("%ld\n", spins);
}

CASE(a_thread_watches_a_buffer_with_a_false_size_fill)
{
    char *pages = map_pages(2, MAP_PRIVATE);
    CHECK(munmap(pages + PAGE, PAGE) == 0);
    pthread_t watcher = start_thread(watch_buffer, pages);
    pid_t child = CHILD(usleep(9000), tell());
    CHECK(syscall(SYS_read, ends[0], pages, 2L * PAGE) == 1 && status_of(child) == 0);
    pthread_join(watcher, NULL);
    printf("%ld\n", spins);
}

CASE(calls_sleep_with_buffers_that_are_read_only)
{
    static const struct timespec limit = {0, 30000000};
    keep_company();
    CHECK(syscall(SYS_ppoll, &(struct pollfd){ends[0], POLLIN, 0}, 1, &limit, NULL, 8) == 0);
    pid_t child = CHILD(await_sleep(getppid()), usleep(20000), tell());
    CHECK(FAILS(syscall(SYS_read, ends[0], &limit, 1), EFAULT) && status_of(child) == 0);
    CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0) == 1);
}

CASE(buffers_that_are_empty_or_overlap)
{
    int fd = random_file(100);
    keep_company();
    tell(), tell(), tell();
    CHECK(syscall(SYS_read, fd, NULL, 0) == 0 && syscall(SYS_read, ends[0], 8, 0) == 0);
    CHECK(readv(ends[0], (struct iovec[]){{buffer, 2}, {NULL, 0}, {buffer + 1, 9}}, 3) == 3);
    struct iovec *self = (struct iovec *)buffer;
    *self = (struct iovec){self, sizeof *self};
    CHECK(preadv(fd, self, 1, 0) == sizeof *self &&
          FAILS(syscall(SYS_read, fd, buffer, -1L), EFAULT));
    show("buffer", buffer, 100);
}

CASE(messages_that_are_cut)
{
    struct sockaddr_in address;
    int fd = on_loopback(SOCK_DGRAM, &address);
    socklen_t size = 3;
    keep_company();
    for (int i = 0; i < 3; i++)
        CHECK(sendto(fd, "a datagram", 10, 0, (void *)&address, sizeof address) == 10);
    CHECK(recvfrom(fd, buffer, 2, MSG_TRUNC, (void *)(buffer + 9), &size) == 10 && size == 16);
    struct iovec part = {buffer + 30, 4};
    struct mmsghdr messages[3] = {{{buffer + 40, 5, &part, 1, NULL, 0, 0}, 0}};
    CHECK(recvmmsg(fd, messages, 3, MSG_WAITFORONE, NULL) == 2);
    show("buffer", buffer, 100), show("messages", messages, sizeof messages);
}

CASE(a_later_message_is_bad)
{
    struct iovec parts[] = {{buffer, 4}, {(void *)8, 4}};
    struct iovec *bad[] = {(void *)8, parts + 1};
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    for (int i = 0; i < 2; i++) {
        struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 1}},
                                     {.msg_hdr = {.msg_iov = bad[i], .msg_iovlen = 1}}};
        CHECK(write(pair[0], "one", 3) == 3 && write(pair[0], "two", 3) == 3);
        CHECK(recvmmsg(pair[1], messages, 2, 0, NULL) == 1);
        CHECK(FAILS(recv(pair[1], buffer, 4, MSG_DONTWAIT), EFAULT));
    }
}

CASE(padding_of_an_entry_is_unmapped)
{
    char *pages = map_pages(2, MAP_PRIVATE);
    int folder = open(".", O_RDONLY);
    CHECK(munmap(pages + PAGE, PAGE) == 0);
    for (int room = 16; room < 32; room++) {
        CHECK(lseek(folder, 0, SEEK_SET) == 0);
        printf("%ld ", syscall(SYS_getdents64, folder, pages + PAGE - room, PAGE));
        show("entry", pages, PAGE);
    }
}

static void *pass_descriptor(void *unused)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {NULL, 0, &(struct iovec){"x", 1}, 1, control, sizeof control, 0};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &(int){STDOUT_FILENO}, sizeof(int));
    usleep(3000);
    CHECK(sendmsg(pair[1], &message, 0) == 1);
    return unused;
}

CASE(a_passed_descriptor_ends_a_transfer)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    pass_descriptor(NULL);
    CHECK(write(pair[1], "y", 1) == 1 && recv(pair[0], buffer, 2, MSG_WAITALL) == 1);
}

CASE(a_descriptor_is_passed)
{
    make_pair(SOCK_SEQPACKET);
    start_thread(pass_descriptor, NULL);
    struct msghdr message = {NULL, 0, &(struct iovec){buffer + 999, 1}, 1, buffer, 100, 0};
    CHECK(recvmsg(pair[0], &message, 0) == 1 && message.msg_control == buffer);
    dprintf(*(int *)CMSG_DATA(CMSG_FIRSTHDR(&message)), "passed\n");
}

CASE(a_connection_on_loopback)
{
    struct sockaddr_in address;
    int server = on_loopback(SOCK_STREAM, &address), client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(listen(server, 1) == 0);
    pid_t child = CHILD(CHECK(connect(client, (void *)&address, sizeof address) == 0);
                        CHECK(send(client, buffer, sizeof buffer, 0) == sizeof buffer));
    keep_company();
    int served = accept4(server, (void *)&address, &(socklen_t){6}, SOCK_CLOEXEC);
    CHECK(recv(served, NULL, 100, MSG_TRUNC | MSG_WAITALL) == 100);
    CHECK(recv(served, buffer, sizeof buffer - 100, MSG_WAITALL) == sizeof buffer - 100);
    CHECK(getsockopt(served, IPPROTO_TCP, TCP_INFO, buffer, &(socklen_t){999}) == 0);
    CHECK(status_of(child) == 0);
    show("connection", buffer, 999);
}

CASE(options_with_pointers)
{
    struct sock_filter filter = BPF_STMT(BPF_RET | BPF_K, 77);
    make_pair(SOCK_DGRAM);
    NEEDS(setsockopt(*pair, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){1, &filter},
                     sizeof(struct sock_fprog)) == 0);
    CHECK(getsockopt(*pair, SOL_SOCKET, SO_GET_FILTER, buffer, &(socklen_t){1}) == 0);
    CHECK(((struct sock_filter *)buffer)->k == 77);
    struct ifreq request = {.ifr_name = "lo"};
    for (unsigned long command = SIOCGIFADDR; command <= SIOCGIFMTU; command += 2)
        if (command != SIOCGIFMEM)
            printf("%d ", ioctl(socket(AF_INET, SOCK_DGRAM, 0), command, &request));
    show("request", &request, sizeof request);
}

CASE(an_option_is_longer_than_its_size)
{
    NEEDS(unshare(CLONE_NEWNET) == 0);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct group_source_req join = {.gsr_interface = 1};
    struct sockaddr_in address = {AF_INET, .sin_addr = {inet_addr("232.1.1.1")}};
    memcpy(&join.gsr_group, &address, sizeof address);
    memcpy(&join.gsr_source, &address, sizeof address);
    NEEDS(setsockopt(fd, IPPROTO_IP, MCAST_JOIN_SOURCE_GROUP, &join, sizeof join) == 0);
    struct group_filter filter = {1, join.gsr_group, .gf_numsrc = 1};
    socklen_t size = GROUP_FILTER_SIZE(0);
    CHECK(getsockopt(fd, IPPROTO_IP, MCAST_MSFILTER, &filter, &size) == 0);
    show("filter", &filter, sizeof filter);
}

CASE(the_kernel_lists_links)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg body;
    } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP, 1, 0}, {0}};
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    NEEDS(send(fd, &request, sizeof request, 0) > 0);
    CHECK(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC) > 0 && recv(fd, buffer, sizeof buffer, 0) > 0);
    show("links", buffer, 9999);
}

static void *open_for_writing(void *name)
{
    usleep(3000);
    CHECK(write(open(name, O_WRONLY), "x", 1) == 1);
    return NULL;
}

CASE(an_open_waits_for_another_thread)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    start_thread(open_for_writing, "fifo");
    CHECK(read(open("fifo", O_RDONLY), buffer, 9) == 1 && unlink("fifo") == 0);
}

CASE(locks_and_leases)
{
    int fd = random_file(9);
    struct flock lock = {.l_type = F_WRLCK};
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    uint64_t hint = 9;
    CHECK(fcntl(fd, F_SETLK, &lock) == 0);
    pid_t child = CHILD(CHECK(fcntl(fd, F_GETLK, &lock) == 0 && lock.l_pid == getppid()), tell();
                        lock.l_pid = 0; CHECK(fcntl(fd, F_SETLKW, &lock) == 0));
    hear();
    CHECK(fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_GETOWN_EX, buffer) == 0);
    for (int command = 1024; command < 1100; command++) /* among them, hints for writing */
        if (command == F_GET_RW_HINT || command >= 1088)
            printf("%d ", fcntl(fd, command, &hint));
    CHECK(close(fd) == 0 && status_of(child) == 0);
    printf("%lu %d\n", hint, ((struct f_owner_ex *)buffer)->pid);
}

CASE(a_terminal)
{
    struct termios modes;
    int master = posix_openpt(O_RDWR | O_NOCTTY), number;
    NEEDS(master >= 0 && unlockpt(master) == 0);
    pid_t child = CHILD({
        CHECK(setsid() > 0 && open(ptsname(master), O_RDWR) >= 0);
        int own = open("/dev/tty", O_RDWR);
        handle(SIGINT, count_signal, 0);
        CHECK(tcgetattr(own, &modes) == 0 && tcgetsid(own) == getpid() && tcdrain(own) == 0);
        CHECK(ioctl(own, TIOCGETD, &number) == 0 && ioctl(own, TIOCGEXCL, &number) == 0);
        tell();
        while (!caught)
            poll(&(struct pollfd){own, POLLIN, 0}, 1, 10);
        show("modes", &modes.c_cc, sizeof modes.c_cc);
    });
    hear();
    CHECK(write(master, "\3", 1) == 1 && status_of(child) == 0);
}

CASE(requests_to_a_file_system)
{
    int fd = random_file(9999), id;
    struct fiemap *map = (struct fiemap *)buffer;
    *map = (struct fiemap){.fm_length = 99999, .fm_flags = FIEMAP_FLAG_SYNC, .fm_extent_count = 9};
    printf("%d %d ", ioctl(fd, FS_IOC_FIEMAP, map), ioctl(fd, FS_IOC_GETFLAGS, buffer + 2000));
    CHECK(ioctl(fd, FIGETBSZ, buffer + 2010) == 0 && FAILS(ioctl(fd, 0xdeadbeef, 8), ENOTTY));
    struct file_handle *handle = (struct file_handle *)(buffer + 3000);
    handle->handle_bytes = 128;
    printf("%d\n", name_to_handle_at(fd, "", handle, &id, AT_EMPTY_PATH));
    show("answers", buffer, PAGE);
}

CASE(direct_reads_in_company)
{
    int fd = random_file(4L * PAGE);
    NEEDS(fcntl(fd, F_SETFL, O_DIRECT) == 0);
    keep_company();
    CHECK(pread(fd, buffer + 8L * PAGE, 2L * PAGE, PAGE) == 2L * PAGE);
    CHECK(memcmp(buffer + PAGE, buffer + 8L * PAGE, 2L * PAGE) == 0);
}

static void read_beyond_the_end(int fd)
{
    NEEDS(fd >= 0);
    for (int i = 0; i < 2; i++) {
        CHECK(pread(fd, memset(buffer, 7, 4L * PAGE), 4L * PAGE, 0) == 5000);
        show("blocks", buffer, 4L * PAGE);
    }
}

CASE(a_direct_read_fills_more_than_it_returns)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", random_file(5000));
    read_beyond_the_end(open(path, O_RDONLY | O_DIRECT));
}

CASE(a_descriptor_is_made_direct)
{
    int fd = random_file(5000);
    read_beyond_the_end(fcntl(fd, F_SETFL, O_DIRECT) == 0 ? fd : -1);
}

CASE(a_folder_is_watched_and_removed)
{
    int watcher = inotify_init();
    NEEDS(mkdir("gone", 0700) == 0 && inotify_add_watch(watcher, ".", IN_DELETE) >= 0);
    CHECK(chdir("gone") == 0 && rmdir("../gone") == 0 && read(watcher, buffer, 999) > 0);
    CHECK(!getcwd(buffer + 999, 99));
    SUCCEEDS(become("nothing"));
    show("event", buffer, 999);
}

static void *send_later(void *queue)
{
    usleep(3000);
    CHECK(msgsnd(*(int *)queue, (long[]){5, 6, 7}, 16, 0) == 0);
    return NULL;
}

CASE(queues_and_semaphores)
{
    int queue = msgget(IPC_PRIVATE, 0600), set = semget(IPC_PRIVATE, 3, 0600);
    NEEDS(queue >= 0 && set >= 0);
    start_thread(send_later, &queue);
    bool is_well = msgrcv(queue, buffer, 8, 0, MSG_NOERROR) == 8 &&
                   msgctl(queue, IPC_STAT, (void *)(buffer + 100)) == 0 &&
                   msgctl(0, MSG_INFO, (void *)(buffer + 300)) >= 0 &&
                   semctl(set, 0, SETALL, (short[]){1, 2, 3}) == 0 &&
                   semctl(set, 0, GETALL, buffer + 500) == 0 &&
                   semctl(set, 0, IPC_STAT, buffer + 600) == 0;
    CHECK(msgctl(queue, IPC_RMID, NULL) == 0 && semctl(set, 0, IPC_RMID) == 0 && is_well);
    show("answers", buffer, 999);
}

CASE(a_queue_notifies)
{
    char name[32];
    struct mq_attr attributes = {.mq_maxmsg = 2, .mq_msgsize = 9};
    snprintf(name, sizeof name, "/perfloom-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes);
    NEEDS(mq_unlink(name) == 0);
    handle(SIGUSR1, count_signal, 0);
    CHECK(mq_notify(queue, &(struct sigevent){.sigev_signo = SIGUSR1}) == 0);
    CHECK(mq_send(queue, "x", 1, 0) == 0 && mq_getattr(queue, &attributes) == 0);
    CHECK(caught == 1 && attributes.mq_curmsgs == 1);
}

CASE(it_counts_its_own_faults)
{
    struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, sizeof attr, PERF_COUNT_SW_PAGE_FAULTS,
                                   .exclude_kernel = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    NEEDS(fd >= 0);
    CHECK(ioctl(fd, PERF_EVENT_IOC_ID, buffer) == 0 && read(fd, buffer + 8, 8) == 8);
    attr.size = 1;
    CHECK(FAILS(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), E2BIG) && attr.size > 1);
    show("counts", buffer, 16);
}

CASE(all_descriptors_are_closed)
{
    for (int fd = 3; fd < 300; fd++)
        close(fd);
    CHECK(open("/dev/null", O_RDONLY) == 3 && syscall(SYS_close_range, 3, ~0U, 0) <= 0);
    SUCCEEDS(close(3), CHECK(dup(0) == 3), become("nothing"));
}

CASE(an_unknown_request_in_a_large_process)
{
    const size_t size = 32 << 20;
    char *pages = memset(map_pages(2 * size / PAGE, MAP_PRIVATE), 1, size);
    for (size_t at = size / 2 - 8; at < 2 * size; at += size) { /* touched, and not */
        struct ifconf interfaces = {PAGE, {pages + at}};
        CHECK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCGIFCONF, &interfaces) == 0);
        show("interfaces", pages + at, PAGE);
    }
}
