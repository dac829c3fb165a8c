/* The sizes are those of the kernel's structures on x86-64. */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/prctl.h>

#include "engine/replay/calls/call_row.h"
#include "engine/replay/calls/x86/numbers.h"

enum {
    INT = 4,
    LONG = 8,
    TIME = 16,
    TIMER = 32,
    LIMIT = 16,
    STAT = 144,
    STATFS = 120,
    STATX = 256,
    USAGE = 144,
    SIGINFO = 128,
    SIGACTION = 32,
    STACK = 24,
    LOCK = 32,
    UTSNAME = 390,
    POLLED = 8,
    EPOLLED = 12,
    SENT_MESSAGE = 64,
};
enum {
    SLEEPS = TRAIT_SLEEPS,
    LOGGED = TRAIT_LOGGED,
    ALONE = TRAIT_LOGGED_ALONE,
    REFUSED = TRAIT_REFUSED,
    MAPS = TRAIT_MAPS,
    READS = TRAIT_READS | TRAIT_SLEEPS,
    WRITES = TRAIT_WRITES | TRAIT_SLEEPS,
};

#define ROW(call, ...) [SYS_##call] = {.name = #call, .traits = __VA_ARGS__}
#define OUT(...) .outputs = {__VA_ARGS__}
/* clang-format off */
#define FIXED(argument, size) {SHAPE_FIXED, argument, 0, size}
#define RESULT(argument, by, size) {SHAPE_RESULT, argument, by, size}
#define ARRAY(argument, by, size) {SHAPE_ARRAY, argument, by, size}
#define BY(shape, argument, by) {SHAPE_##shape, argument, by, 0}
/* clang-format on */

static const struct call_row rows[CALL_NUMBERS] = {
    /* Reading and writing */
    ROW(read, READS | LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(pread64, READS | LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(readv, READS, OUT(BY(VECTOR, 2, 3))),
    ROW(preadv, READS, OUT(BY(VECTOR, 2, 3))),
    ROW(preadv2, READS, OUT(BY(VECTOR, 2, 3))),
    ROW(write, WRITES | LOGGED),
    ROW(pwrite64, WRITES | LOGGED),
    ROW(writev, WRITES | LOGGED),
    ROW(pwritev, WRITES),
    ROW(pwritev2, WRITES),
    ROW(sendfile, SLEEPS, OUT(FIXED(3, LONG))),
    ROW(splice, SLEEPS, OUT(FIXED(2, LONG), FIXED(4, LONG))),
    ROW(copy_file_range, 0, OUT(FIXED(2, LONG), FIXED(4, LONG))),
    ROW(tee, SLEEPS),
    ROW(vmsplice, SLEEPS | TRAIT_PINNED, OUT(BY(VECTOR, 2, 3))),
    ROW(lseek, LOGGED),
    ROW(getdents, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(getdents64, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(getrandom, LOGGED, OUT(RESULT(1, 2, 1))),

    /* Descriptors */
    ROW(open, LOGGED),
    ROW(openat, LOGGED),
    ROW(openat2, 0),
    ROW(creat, 0),
    ROW(close, LOGGED),
    ROW(close_range, 0),
    ROW(dup, LOGGED),
    ROW(dup2, 0),
    ROW(dup3, 0),
    ROW(pipe, LOGGED, OUT(FIXED(1, 2 * INT))),
    ROW(pipe2, LOGGED, OUT(FIXED(1, 2 * INT))),
    ROW(fcntl, LOGGED),
    ROW(ioctl, 0),
    ROW(flock, SLEEPS),
    ROW(fsync, SLEEPS),
    ROW(fdatasync, SLEEPS),
    ROW(sync_file_range, 0),
    ROW(fadvise64, LOGGED),
    ROW(readahead, 0),
    ROW(ftruncate, 0),
    ROW(truncate, 0),
    ROW(fallocate, 0),
    ROW(eventfd, 0),
    ROW(eventfd2, 0),
    ROW(signalfd, 0),
    ROW(signalfd4, 0),
    ROW(memfd_create, 0),
    ROW(inotify_init, 0),
    ROW(inotify_init1, 0),
    ROW(inotify_add_watch, 0),
    ROW(inotify_rm_watch, 0),
    ROW(pidfd_open, 0),
    ROW(pidfd_getfd, 0),

    /* Files */
    ROW(stat, LOGGED, OUT(FIXED(2, STAT))),
    ROW(fstat, LOGGED, OUT(FIXED(2, STAT))),
    ROW(lstat, LOGGED, OUT(FIXED(2, STAT))),
    ROW(newfstatat, LOGGED, OUT(FIXED(3, STAT))),
    ROW(statx, LOGGED, OUT(FIXED(5, STATX))),
    ROW(statfs, LOGGED, OUT(FIXED(2, STATFS))),
    ROW(fstatfs, LOGGED, OUT(FIXED(2, STATFS))),
    ROW(access, LOGGED),
    ROW(faccessat, LOGGED),
    ROW(faccessat2, LOGGED),
    ROW(readlink, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(readlinkat, LOGGED, OUT(RESULT(3, 4, 1))),
    ROW(getcwd, LOGGED, OUT(RESULT(1, 2, 1))),
    ROW(chdir, LOGGED),
    ROW(fchdir, LOGGED),
    ROW(mkdir, LOGGED),
    ROW(mkdirat, LOGGED),
    ROW(mknod, 0),
    ROW(mknodat, 0),
    ROW(rmdir, LOGGED),
    ROW(unlink, LOGGED),
    ROW(unlinkat, LOGGED),
    ROW(rename, LOGGED),
    ROW(renameat, LOGGED),
    ROW(renameat2, LOGGED),
    ROW(link, LOGGED),
    ROW(linkat, LOGGED),
    ROW(symlink, LOGGED),
    ROW(symlinkat, LOGGED),
    ROW(chmod, LOGGED),
    ROW(fchmod, LOGGED),
    ROW(fchmodat, LOGGED),
    ROW(fchmodat2, LOGGED),
    ROW(chown, LOGGED),
    ROW(fchown, LOGGED),
    ROW(lchown, LOGGED),
    ROW(fchownat, LOGGED),
    ROW(umask, LOGGED),
    ROW(utime, 0),
    ROW(utimes, 0),
    ROW(futimesat, 0),
    ROW(utimensat, LOGGED),
    ROW(getxattr, LOGGED, OUT(RESULT(3, 4, 1))),
    ROW(lgetxattr, LOGGED, OUT(RESULT(3, 4, 1))),
    ROW(fgetxattr, LOGGED, OUT(RESULT(3, 4, 1))),
    ROW(listxattr, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(llistxattr, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(flistxattr, LOGGED, OUT(RESULT(2, 3, 1))),
    ROW(setxattr, 0),
    ROW(lsetxattr, 0),
    ROW(fsetxattr, 0),
    ROW(removexattr, 0),
    ROW(lremovexattr, 0),
    ROW(fremovexattr, 0),

    /* Sockets */
    ROW(socket, LOGGED),
    ROW(socketpair, 0, OUT(FIXED(4, 2 * INT))),
    ROW(bind, 0),
    ROW(listen, 0),
    ROW(connect, SLEEPS),
    ROW(shutdown, 0),
    ROW(accept, SLEEPS, OUT(BY(MEASURED, 2, 3))),
    ROW(accept4, SLEEPS, OUT(BY(MEASURED, 2, 3))),
    ROW(getsockname, 0, OUT(BY(MEASURED, 2, 3))),
    ROW(getpeername, 0, OUT(BY(MEASURED, 2, 3))),
    ROW(getsockopt, 0, OUT(BY(MEASURED, 4, 5))),
    ROW(setsockopt, 0),
    ROW(sendto, WRITES | LOGGED),
    ROW(sendmsg, WRITES),
    ROW(sendmmsg, WRITES, OUT(ARRAY(2, 3, SENT_MESSAGE))),
    ROW(recvfrom, SLEEPS, OUT(RESULT(2, 3, 1), BY(MEASURED, 5, 6))),
    ROW(recvmsg, SLEEPS, OUT(BY(MESSAGE, 2, 0))),
    ROW(recvmmsg, SLEEPS, OUT(BY(MESSAGES, 2, 3), FIXED(5, TIME))),

    /* Waiting */
    ROW(poll, SLEEPS, OUT(ARRAY(1, 2, POLLED))),
    ROW(ppoll, SLEEPS, OUT(ARRAY(1, 2, POLLED), FIXED(3, TIME))),
    ROW(select, SLEEPS, OUT(BY(BITS, 2, 1), BY(BITS, 3, 1), BY(BITS, 4, 1), FIXED(5, TIME))),
    ROW(pselect6, SLEEPS, OUT(BY(BITS, 2, 1), BY(BITS, 3, 1), BY(BITS, 4, 1), FIXED(5, TIME))),
    ROW(epoll_create, 0),
    ROW(epoll_create1, 0),
    ROW(epoll_ctl, LOGGED),
    ROW(epoll_wait, SLEEPS, OUT(RESULT(2, 3, EPOLLED))),
    ROW(epoll_pwait, SLEEPS, OUT(RESULT(2, 3, EPOLLED))),
    ROW(epoll_pwait2, SLEEPS, OUT(RESULT(2, 3, EPOLLED))),
    ROW(nanosleep, SLEEPS | TRAIT_PINNED, OUT(FIXED(2, TIME))),
    ROW(clock_nanosleep, SLEEPS | TRAIT_PINNED, OUT(FIXED(4, TIME))),
    ROW(pause, SLEEPS),
    ROW(sched_yield, SLEEPS | ALONE),
    ROW(futex, LOGGED),
    ROW(futex_waitv, SLEEPS),
    ROW(wait4, SLEEPS, OUT(FIXED(2, INT), FIXED(4, USAGE))),
    ROW(waitid, SLEEPS, OUT(FIXED(3, SIGINFO), FIXED(5, USAGE))),

    /* Time */
    ROW(time, LOGGED, OUT(FIXED(1, LONG))),
    ROW(gettimeofday, LOGGED, OUT(FIXED(1, TIME), FIXED(2, 2 * INT))),
    ROW(clock_gettime, LOGGED, OUT(FIXED(2, TIME))),
    ROW(clock_getres, LOGGED, OUT(FIXED(2, TIME))),
    ROW(times, LOGGED, OUT(FIXED(1, 4 * LONG))),
    ROW(alarm, LOGGED),
    ROW(getitimer, LOGGED, OUT(FIXED(2, TIMER))),
    ROW(setitimer, LOGGED, OUT(FIXED(3, TIMER))),
    ROW(timer_create, 0, OUT(FIXED(3, INT))),
    ROW(timer_settime, 0, OUT(FIXED(4, TIMER))),
    ROW(timer_gettime, 0, OUT(FIXED(2, TIMER))),
    ROW(timer_getoverrun, 0),
    ROW(timer_delete, 0),
    ROW(timerfd_create, 0),
    ROW(timerfd_settime, LOGGED, OUT(FIXED(4, TIMER))),
    ROW(timerfd_gettime, 0, OUT(FIXED(2, TIMER))),

    /* Signals */
    ROW(rt_sigaction, LOGGED, OUT(FIXED(3, SIGACTION))),
    ROW(rt_sigprocmask, LOGGED, OUT(FIXED(3, LONG))),
    ROW(rt_sigpending, 0, OUT(FIXED(1, LONG))),
    ROW(rt_sigtimedwait, SLEEPS, OUT(FIXED(2, SIGINFO))),
    ROW(rt_sigsuspend, SLEEPS),
    ROW(rt_sigreturn, 0),
    ROW(rt_sigqueueinfo, 0),
    ROW(rt_tgsigqueueinfo, 0),
    ROW(sigaltstack, 0, OUT(FIXED(2, STACK))),
    ROW(kill, 0),
    ROW(tkill, 0),
    ROW(tgkill, 0),
    ROW(pidfd_send_signal, 0),

    /* Processes */
    ROW(clone, MAPS),
    ROW(clone3, MAPS),
    ROW(fork, MAPS),
    ROW(vfork, MAPS),
    ROW(execve, MAPS),
    ROW(execveat, MAPS),
    ROW(exit, MAPS),
    ROW(exit_group, MAPS),
    ROW(set_tid_address, 0),
    ROW(set_robust_list, LOGGED),
    ROW(get_robust_list, 0, OUT(FIXED(2, LONG), FIXED(3, LONG))),
    ROW(prctl, 0),
    ROW(arch_prctl, 0),
    ROW(personality, 0),
    ROW(unshare, 0),
    ROW(membarrier, LOGGED),
    ROW(getpid, LOGGED),
    ROW(getppid, LOGGED),
    ROW(gettid, LOGGED),
    ROW(getuid, LOGGED),
    ROW(geteuid, LOGGED),
    ROW(getgid, LOGGED),
    ROW(getegid, LOGGED),
    ROW(getpgrp, LOGGED),
    ROW(getpgid, LOGGED),
    ROW(getsid, LOGGED),
    ROW(setpgid, 0),
    ROW(setsid, 0),
    ROW(setuid, 0),
    ROW(setgid, 0),
    ROW(setreuid, 0),
    ROW(setregid, 0),
    ROW(setresuid, 0),
    ROW(setresgid, 0),
    ROW(setfsuid, 0),
    ROW(setfsgid, 0),
    ROW(setgroups, 0),
    ROW(getgroups, 0, OUT(RESULT(2, 1, INT))),
    ROW(getresuid, 0, OUT(FIXED(1, INT), FIXED(2, INT), FIXED(3, INT))),
    ROW(getresgid, 0, OUT(FIXED(1, INT), FIXED(2, INT), FIXED(3, INT))),
    ROW(capget, 0, OUT(FIXED(1, INT), BY(CAPABILITIES, 2, 1))),
    ROW(getrlimit, LOGGED, OUT(FIXED(2, LIMIT))),
    ROW(setrlimit, 0),
    ROW(prlimit64, LOGGED, OUT(FIXED(4, LIMIT))),
    ROW(getrusage, LOGGED, OUT(FIXED(2, USAGE))),
    ROW(getpriority, 0),
    ROW(setpriority, 0),
    ROW(getcpu, LOGGED, OUT(FIXED(1, INT), FIXED(2, INT))),
    ROW(sched_getaffinity, LOGGED, OUT(RESULT(3, 2, 1))),
    ROW(sched_setaffinity, 0),
    ROW(sched_getparam, 0, OUT(FIXED(2, INT))),
    ROW(sched_setparam, 0),
    ROW(sched_getscheduler, 0),
    ROW(sched_setscheduler, 0),
    ROW(sched_get_priority_max, 0),
    ROW(sched_get_priority_min, 0),
    ROW(sched_rr_get_interval, 0, OUT(FIXED(2, TIME))),
    ROW(uname, LOGGED, OUT(FIXED(1, UTSNAME))),
    ROW(sysinfo, LOGGED, OUT(FIXED(1, 112))),
    ROW(process_vm_readv, 0, OUT(BY(VECTOR, 2, 3))),
    ROW(process_vm_writev, MAPS),

    /* Memory */
    ROW(mmap, MAPS),
    ROW(munmap, MAPS),
    ROW(mremap, MAPS),
    ROW(mprotect, MAPS),
    ROW(pkey_mprotect, MAPS),
    ROW(madvise, MAPS),
    ROW(brk, MAPS),
    ROW(remap_file_pages, MAPS),
    ROW(shmat, MAPS),
    ROW(shmdt, MAPS),
    ROW(mincore, 0, OUT(BY(PAGES, 3, 2))),
    ROW(msync, 0),
    ROW(mlock, 0),
    ROW(mlock2, 0),
    ROW(munlock, 0),
    ROW(mlockall, 0),
    ROW(munlockall, 0),
    ROW(pkey_alloc, 0),
    ROW(pkey_free, 0),

    /* Queues and semaphores */
    ROW(shmget, 0),
    ROW(semget, 0),
    ROW(semop, SLEEPS),
    ROW(semtimedop, SLEEPS),
    ROW(msgget, 0),
    ROW(msgsnd, SLEEPS),
    ROW(msgrcv, SLEEPS, OUT({SHAPE_HEADED, 2, 3, LONG})),
    ROW(mq_open, 0),
    ROW(mq_unlink, 0),
    ROW(mq_timedsend, SLEEPS),
    ROW(mq_timedreceive, SLEEPS, OUT(RESULT(2, 3, 1), FIXED(4, INT))),

    /* With these the kernel writes to memory at any time, or perfloom cannot read it. */
    ROW(rseq, REFUSED),
    ROW(io_setup, REFUSED),
    ROW(io_uring_setup, REFUSED),
    ROW(io_uring_enter, REFUSED),
    ROW(userfaultfd, REFUSED),
    ROW(memfd_secret, REFUSED),
    ROW(map_shadow_stack, REFUSED),
};

/* A command of a call that has many, with the size of what it writes to one argument. */
struct command_row {
    u16 call;
    u32 command;
    u8 argument, traits;
    u16 size;
};

#define COMMAND(call, command, argument, size, traits)                                             \
    {                                                                                              \
        SYS_##call, command, argument, traits, size                                                \
    }

enum { USERFAULTFD_NEW = 0xaa00, INTERFACE_REQUEST = 40, WINDOW = 8 };

static const struct command_row commands[] = {
    COMMAND(ioctl, TCGETS, 3, sizeof(struct termios), 0),
    COMMAND(ioctl, TCGETS2, 3, sizeof(struct termios2), 0),
    COMMAND(ioctl, TCSETS, 0, 0, 0),
    COMMAND(ioctl, TCSETSW, 0, 0, SLEEPS),
    COMMAND(ioctl, TCSETSF, 0, 0, SLEEPS),
    COMMAND(ioctl, TIOCGWINSZ, 3, WINDOW, 0),
    COMMAND(ioctl, TIOCSWINSZ, 0, 0, 0),
    COMMAND(ioctl, TIOCGPGRP, 3, INT, 0),
    COMMAND(ioctl, TIOCSPGRP, 0, 0, 0),
    COMMAND(ioctl, TIOCGPTN, 3, INT, 0),
    COMMAND(ioctl, TIOCOUTQ, 3, INT, 0),
    COMMAND(ioctl, FIONREAD, 3, INT, 0),
    COMMAND(ioctl, FIONBIO, 0, 0, 0),
    COMMAND(ioctl, FIOCLEX, 0, 0, 0),
    COMMAND(ioctl, FIONCLEX, 0, 0, 0),
    COMMAND(ioctl, SIOCGIFINDEX, 3, INTERFACE_REQUEST, 0),
    COMMAND(ioctl, SIOCGIFFLAGS, 3, INTERFACE_REQUEST, 0),
    COMMAND(ioctl, USERFAULTFD_NEW, 0, 0, REFUSED),
    COMMAND(fcntl, F_DUPFD, 0, 0, 0),
    COMMAND(fcntl, F_DUPFD_CLOEXEC, 0, 0, 0),
    COMMAND(fcntl, F_GETFD, 0, 0, 0),
    COMMAND(fcntl, F_SETFD, 0, 0, 0),
    COMMAND(fcntl, F_GETFL, 0, 0, 0),
    COMMAND(fcntl, F_SETFL, 0, 0, 0),
    COMMAND(fcntl, F_GETLK, 3, LOCK, 0),
    COMMAND(fcntl, F_SETLK, 0, 0, 0),
    COMMAND(fcntl, F_SETLKW, 0, 0, SLEEPS),
    COMMAND(fcntl, F_OFD_GETLK, 3, LOCK, 0),
    COMMAND(fcntl, F_OFD_SETLK, 0, 0, 0),
    COMMAND(fcntl, F_OFD_SETLKW, 0, 0, SLEEPS),
    COMMAND(fcntl, F_GETPIPE_SZ, 0, 0, 0),
    COMMAND(fcntl, F_SETPIPE_SZ, 0, 0, 0),
    COMMAND(prctl, PR_SET_NAME, 0, 0, 0),
    COMMAND(prctl, PR_GET_NAME, 2, 16, 0),
    COMMAND(prctl, PR_SET_PDEATHSIG, 0, 0, 0),
    COMMAND(prctl, PR_GET_PDEATHSIG, 2, INT, 0),
    COMMAND(prctl, PR_GET_DUMPABLE, 0, 0, 0),
    COMMAND(prctl, PR_CAPBSET_READ, 0, 0, 0),
    COMMAND(prctl, PR_SET_TIMERSLACK, 0, 0, 0),
    COMMAND(prctl, PR_SET_VMA, 0, 0, 0),
    COMMAND(arch_prctl, ARCH_CODE_SET_FS, 0, 0, 0),
    COMMAND(arch_prctl, ARCH_CODE_SET_GS, 0, 0, 0),
    COMMAND(arch_prctl, ARCH_CODE_GET_FS, 2, LONG, 0),
    COMMAND(arch_prctl, ARCH_CODE_GET_GS, 2, LONG, 0),
    COMMAND(arch_prctl, ARCH_CODE_MAP_VDSO_64, 0, 0, REFUSED),
    COMMAND(arch_prctl, ARCH_CODE_SHADOW_STACK, 0, 0, REFUSED),
    COMMAND(futex, FUTEX_WAIT, 0, 0, SLEEPS),
    COMMAND(futex, FUTEX_WAIT_BITSET, 0, 0, SLEEPS),
    COMMAND(futex, FUTEX_WAKE, 0, 0, 0),
    COMMAND(futex, FUTEX_WAKE_BITSET, 0, 0, 0),
    COMMAND(futex, FUTEX_REQUEUE, 0, 0, 0),
    COMMAND(futex, FUTEX_CMP_REQUEUE, 0, 0, 0),
    COMMAND(futex, FUTEX_WAKE_OP, 5, INT, TRAIT_PINNED),
    /* These mark the word before they sleep, so they keep the turn until then. */
    COMMAND(futex, FUTEX_LOCK_PI, 1, INT, TRAIT_PINNED),
    COMMAND(futex, FUTEX_LOCK_PI2, 1, INT, TRAIT_PINNED),
    COMMAND(futex, FUTEX_TRYLOCK_PI, 1, INT, TRAIT_PINNED),
    COMMAND(futex, FUTEX_UNLOCK_PI, 1, INT, TRAIT_PINNED),
    COMMAND(futex, FUTEX_WAIT_REQUEUE_PI, 5, INT, TRAIT_PINNED),
    COMMAND(futex, FUTEX_CMP_REQUEUE_PI, 5, INT, TRAIT_PINNED),
};

const struct call_row *call_row_by_number(u64 number)
{
    static const struct call_row unknown;
    return number < CALL_NUMBERS ? &rows[number] : &unknown;
}

static struct call_row row_of_command(u64 number, u32 command)
{
    for (const struct command_row *row = commands; row < commands + COUNT_OF(commands); row++)
        if (row->call == number && row->command == command)
            return (struct call_row){
                rows[number].name,
                row->traits,
                {{row->size ? SHAPE_FIXED : SHAPE_NONE, row->argument, 0, row->size}}};
    return (struct call_row){0};
}

/* Some count in other units, hold pointers, or have a count of their own. */
static bool is_plain_option(u32 level, u32 name)
{
    enum { FIRST_OF_FIREWALL = 64, TCP_ZEROCOPY = 35 };
    if (level == SOL_SOCKET)
        return name != SO_GET_FILTER;
    if (level == IPPROTO_TCP)
        return name != TCP_ZEROCOPY;
    return (level == IPPROTO_IP || level == IPPROTO_IPV6) && name < FIRST_OF_FIREWALL &&
           name != IP_MSFILTER && name != MCAST_MSFILTER;
}

struct call_row call_row_of(const struct system_call *call)
{
    u32 first = (u32)call->arguments[0], second = (u32)call->arguments[1];
    switch (call->number) {
    case SYS_ioctl:
    case SYS_fcntl:
        return row_of_command(call->number, second);
    case SYS_futex:
        return row_of_command(call->number, second & (u32)FUTEX_CMD_MASK);
    case SYS_prctl:
    case SYS_arch_prctl:
        return row_of_command(call->number, first);
    case SYS_getsockopt:
    case SYS_setsockopt:
        if (!is_plain_option(second, (u32)call->arguments[2]))
            return (struct call_row){0};
        /* fall through */
    default:
        return *call_row_by_number(call->number);
    }
}

u64 call_logged_commands(u64 number)
{
    switch (number) {
    case SYS_fcntl: /* F_DUPFD_CLOEXEC and others that write nothing have the same low bits */
        return 1 << F_DUPFD | 1 << F_GETFD | 1 << F_SETFD | 1 << F_GETFL | 1 << F_SETLK;
    case SYS_futex:
        return 1 << FUTEX_WAKE | 1 << FUTEX_WAKE_BITSET;
    default:
        return UINT64_MAX;
    }
}

bool call_is_inward(u64 number)
{
    static const u16 numbers[] = {
        SYS_clock_gettime, SYS_gettimeofday,   SYS_time,         SYS_getpid,       SYS_gettid,
        SYS_getrandom,     SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rt_sigreturn, SYS_futex,
        SYS_sched_yield,   SYS_mmap,           SYS_munmap,       SYS_mprotect,     SYS_brk};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}
