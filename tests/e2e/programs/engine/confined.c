/* Scenes that forbid themselves things, or hide, between stretches of computing. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "../branches/subject.h"

enum { OPTION_DISPATCH = 59, THREADS = 60 };

extern const char __executable_start[], etext[];
static volatile char selector;
static volatile int handled;

static SEPARATE void work_awhile(void)
{
    for (int i = 0; i < 30000; i++)
        REQUIRE(collatz() == 111);
}

/* With no call but write and exit. */
static void end_well(const char *message)
{
    REQUIRE(write(1, message, strlen(message)) > 0);
    syscall(SYS_exit, 0);
}

static void install(struct sock_filter *filter, unsigned short count)
{
    struct sock_fprog program = {count, filter};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) ==
            0);
}

/* The list ends with -1. */
static void allow_only(const int *calls, unsigned otherwise)
{
    struct sock_filter filter[64] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (; *calls >= 0; calls++) {
        filter[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *calls, 0, 1);
        filter[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    filter[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
    install(filter, count);
}

static void no_time_stamps(void)
{
    work_awhile();
    REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    work_awhile();
}

static SEPARATE int depth(int n)
{
    static int (*volatile again)(int) = depth;
    return n ? again(n - 1) + depth(0) + 1 : 0;
}

/* As the JVM does when it starts. A fault would now end the program. */
static void alignment_checks(void)
{
    enum { ALIGNMENT_CHECK = 1 << 18 };
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGBUS);
    sigprocmask(SIG_BLOCK, &faults, NULL);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | ALIGNMENT_CHECK);
    work_awhile();
    for (int i = 0; i < 100000; i++)
        REQUIRE(depth(i % 9) == i % 9);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~ALIGNMENT_CHECK);
    sigprocmask(SIG_BLOCK, NULL, &faults);
    REQUIRE(sigismember(&faults, SIGBUS));
}

static void have_a_step(void)
{
    __asm__ volatile("lea -128(%%rsp), %%rsp; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax;"
                     "push %%rax; lretq; 1: lea 128(%%rsp), %%rsp"
                     :
                     :
                     : "rax");
}

/* A step ends in that signal. */
static void no_traps(void)
{
    sigset_t traps;
    siginfo_t info;
    sigemptyset(&traps);
    sigaddset(&traps, SIGTRAP);
    signal(SIGTRAP, SIG_IGN);
    have_a_step();
    REQUIRE(signal(SIGTRAP, SIG_DFL) == SIG_IGN && sigprocmask(SIG_BLOCK, &traps, NULL) == 0);
    REQUIRE(pthread_sigqueue(pthread_self(), SIGTRAP, (union sigval){1}) == 0);
    REQUIRE(sigqueue(getpid(), SIGTRAP, (union sigval){2}) == 0);
    for (int value = 1; value <= 2; value++) {
        have_a_step();
        REQUIRE(sigtimedwait(&traps, &info, &(struct timespec){0}) == SIGTRAP);
        REQUIRE(info.si_pid == getpid() && info.si_int == value);
    }
}

/* The kernel uses this error for a call that is to be made again. */
static void odd_error(void)
{
    enum { RESTART = 512 };
    allow_only((int[]){SYS_write, SYS_exit, -1}, SECCOMP_RET_ERRNO | RESTART);
    REQUIRE(syscall(SYS_clone, SIGCHLD, 0) == -1 && errno == RESTART);
    end_well("odd-error went well\n");
}

static void strict(void)
{
    work_awhile();
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) /* as under a filter */
        exit(77);
    work_awhile();
    end_well("strict went well\n");
}

static void allow_list(void)
{
    work_awhile();
    allow_only((int[]){SYS_write, SYS_exit, SYS_getppid, -1}, SECCOMP_RET_KILL_PROCESS);
    for (int i = 0; i < 1000; i++)
        REQUIRE(getppid() > 0);
    work_awhile();
    end_well("allow-list went well\n");
}

static void forks_with(const int *calls, const char *message)
{
    int status;
    allow_only(calls, SECCOMP_RET_KILL_PROCESS);
    pid_t child = (pid_t)syscall(SYS_fork);
    work_awhile();
    if (child == 0)
        syscall(SYS_exit, 0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    end_well(message);
}

static void forks_with_files(void)
{
    forks_with((int[]){SYS_write, SYS_exit, SYS_fork, SYS_wait4, SYS_openat, SYS_close, SYS_mmap,
                       SYS_mprotect, SYS_futex, -1},
               "forks-with-files went well\n");
}

static void forks_without_files(void)
{
    forks_with((int[]){SYS_write, SYS_exit, SYS_fork, SYS_wait4, -1},
               "forks-without-files went well\n");
}

static void *meet(void *barrier)
{
    pthread_barrier_wait(barrier);
    REQUIRE(collatz() == 111);
    return NULL;
}

/* Under this filter the cache cannot grow, and there are more threads than it has room for. */
static void crowd(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    pthread_barrier_t barrier;
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    work_awhile();
    install(filter, 4);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, meet, &barrier) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void emulate(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *place = info->si_call_addr;
    selector = 0;
    REQUIRE(signal == SIGSYS && info->si_syscall == SYS_getppid);
    REQUIRE(place >= __executable_start && place < etext && registers[REG_RIP] == (greg_t)place);
    registers[REG_RAX] = ++handled;
}

static long own_getppid(void)
{
    long result = SYS_getppid;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
    return result;
}

static void trapping_filter(void)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
    allow_only((int[]){SYS_write, SYS_exit, SYS_rt_sigreturn, -1}, SECCOMP_RET_TRAP);
    for (int i = 1; i <= 2; i++) {
        work_awhile();
        REQUIRE(own_getppid() == i);
    }
    end_well("trapping-filter went well\n");
}

static void dispatch(void)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
    work_awhile();
    if (prctl(OPTION_DISPATCH, 1, 0, 0, &selector) != 0)
        exit(77);
    for (int i = 1; i <= 2; i++) {
        selector = 1;
        work_awhile();
        REQUIRE(own_getppid() == i);
    }
}

static void hidden(void)
{
    int status;
    work_awhile();
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
    pid_t child = fork();
    work_awhile();
    if (child == 0)
        _exit(0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void untraced_child(void)
{
    int status;
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(collatz());
    REQUIRE(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 111);
}

static void locked(void)
{
    long size, resident;
    work_awhile();
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0) {
        printf("errno %d\n", errno);
        exit(77);
    }
    work_awhile();
    FILE *memory = fopen("/proc/self/statm", "r");
    char text[128] = "", *next;
    REQUIRE(fgets(text, sizeof text, memory));
    size = strtol(text, &next, 10);
    resident = strtol(next, NULL, 10);
    REQUIRE(size > 0 && resident * 4096 < 12 << 20);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"no-time-stamps", no_time_stamps},
                                          {"strict", strict},
                                          {"alignment-checks", alignment_checks},
                                          {"no-traps", no_traps},
                                          {"odd-error", odd_error},
                                          {"allow-list", allow_list},
                                          {"forks-with-files", forks_with_files},
                                          {"forks-without-files", forks_without_files},
                                          {"crowd", crowd},
                                          {"trapping-filter", trapping_filter},
                                          {"dispatch", dispatch},
                                          {"hidden", hidden},
                                          {"locked", locked},
                                          {"untraced-child", untraced_child},
                                          {0}};
    return play_scene(scenes, argc, argv);
}
