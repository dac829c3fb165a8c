/* Scenes whose course depends on timing. Each checks that it saw nothing it would not see alone. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "../branches/subject.h"
#include "sequence.h"

extern const char __executable_start[], etext[];

static volatile int handled, turn;

static void run_threads(int count, void *(*body)(void *))
{
    pthread_t made[400];
    for (long i = 0; i < count; i++)
        REQUIRE(pthread_create(&made[i], NULL, body, (void *)i) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(made[i], NULL);
}

/* The program is static, so all its code lies between these two. */
static void check_place(int signal, siginfo_t *info, void *context)
{
    const char *place = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    REQUIRE(signal == info->si_signo && place >= __executable_start && place < etext);
    handled++;
}

static void start_timer(int flags, long microseconds)
{
    struct sigaction action = {.sa_sigaction = check_place, .sa_flags = SA_SIGINFO | flags};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static int fibonacci(int n)
{
    static int (*volatile again)(int) = fibonacci;
    return n < 2 ? n : again(n - 1) + fibonacci(n - 2);
}

static void *compute(void *unused)
{
    while (handled < 300)
        REQUIRE(collatz() == 111 && fibonacci(12) == 144);
    return unused;
}

static void timer(void)
{
    start_timer(SA_RESTART, 1000);
    pthread_t other;
    pthread_create(&other, NULL, compute, NULL);
    compute(NULL);
    pthread_join(other, NULL);
}

static void *write_after_signals(void *fd)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int wanted = handled + 3; handled < wanted;)
        usleep(1000);
    REQUIRE(write(*(int *)fd, "", 1) == 1);
    return NULL;
}

static void restarts(void)
{
    int ends[2];
    char byte;
    pthread_t writer;
    REQUIRE(pipe(ends) == 0);
    start_timer(0, 5000);
    REQUIRE(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    REQUIRE(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1) == -1 && errno == EINTR);
    start_timer(SA_RESTART, 5000);
    pthread_create(&writer, NULL, write_after_signals, &ends[1]);
    REQUIRE(read(ends[0], &byte, 1) == 1);
    pthread_join(writer, NULL);
}

enum { BLOCK = 1 << 20 };

/* Reads slowly, and all the while sends signals that the kernel drops unless a program is traced.
 */
static void pester(int fd)
{
    static unsigned char piece[1 << 16];
    for (long total = 0;; usleep(500)) {
        kill(getppid(), SIGWINCH);
        long got = recv(fd, piece, sizeof piece, MSG_DONTWAIT);
        if (got == 0)
            _exit(total != 3 * BLOCK);
        REQUIRE(got < 0 || piece[0] == total % BLOCK % 251);
        total += got > 0 ? got : 0;
    }
}

static void ignored_signals(void)
{
    static unsigned char block[BLOCK];
    int ends[2], status;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t child = fork();
    close(ends[child == 0]);
    if (child == 0)
        pester(ends[0]);
    for (int i = 0; i < BLOCK; i++)
        block[i] = i % 251;
    struct iovec pieces[] = {{block, 400000}, {block, 0}, {block + 400000, BLOCK - 400000}};
    REQUIRE(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 100) == 0);
    REQUIRE(usleep(20000) == 0);
    REQUIRE(write(ends[1], block, BLOCK) == BLOCK && writev(ends[1], pieces, 3) == BLOCK);
    REQUIRE(sendmsg(ends[1], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 3}, 0) == BLOCK);
    close(ends[1]);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void job_control(void)
{
    volatile long *rounds =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;
    pid_t child = fork();
    if (child == 0)
        for (;;)
            ++*rounds;
    for (int i = 0; i < 5; i++) {
        for (long before = *rounds; *rounds == before;)
            usleep(100);
        kill(child, SIGSTOP);
        REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        usleep(20000);
        long stopped_at = *rounds;
        usleep(10000);
        REQUIRE(*rounds == stopped_at);
        kill(child, SIGCONT);
    }
    kill(child, SIGKILL);
    REQUIRE(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL);
}

static struct counters counters;

static void *count(void *unused)
{
    for (int i = 0; i < 300; i++)
        sequence_increment(&counters);
    return unused;
}

static void sequences(void)
{
    start_timer(SA_RESTART, 5000);
    run_threads(4, count);
    long sum = 0;
    for (int i = 0; i < PROCESSORS_MAX; i++)
        sum += counters.of[i];
    REQUIRE(sum == 1200);
}

static unsigned char *shared_code;

/* One thread rewrites a function and the other calls it, with no system call between. */
static void *take_turns(void *which)
{
    for (int round = 0; round < 30; round++) {
        while (turn != 2 * round + (long)which)
            continue;
        if (which)
            REQUIRE(((int (*)(void))shared_code)() == round);
        else
            memcpy(shared_code, (unsigned char[]){0xb8, round, 0, 0, 0, 0xc3}, 6);
        __atomic_add_fetch(&turn, 1, __ATOMIC_SEQ_CST);
    }
    return NULL;
}

static void shared_jit(void)
{
    shared_code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_threads(2, take_turns);
}

static pthread_barrier_t barrier;

static void *meet(void *unused)
{
    pthread_barrier_wait(&barrier);
    REQUIRE(fibonacci(10) == 55);
    return unused;
}

static void crowd(void)
{
    pthread_barrier_init(&barrier, NULL, 400);
    run_threads(400, meet);
}

static void *exec_or_spin(void *which)
{
    if (which)
        for (;;)
            collatz();
    execl("/bin/echo", "echo", "exec-from-thread went well", NULL);
    return NULL;
}

static void exec_from_thread(void)
{
    pthread_t made;
    pthread_create(&made, NULL, exec_or_spin, &made);
    run_threads(1, exec_or_spin);
    REQUIRE(0);
}

static void *outlive(void *main_thread)
{
    pthread_t made;
    pthread_join((pthread_t)main_thread, NULL);
    pthread_create(&made, NULL, exec_or_spin, &made);
    puts("main-leaves-first went well");
    exit(0);
}

static void main_leaves_first(void)
{
    pthread_t made;
    pthread_create(&made, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"timer", timer},
        {"restarts", restarts},
        {"ignored-signals", ignored_signals},
        {"job-control", job_control},
        {"sequences", sequences},
        {"shared-jit", shared_jit},
        {"crowd", crowd},
        {"exec-from-thread", exec_from_thread},
        {"main-leaves-first", main_leaves_first},
        {NULL, NULL},
    };
    return play_scene(scenes, argc, argv);
}
