/* Threads, processes, libraries and system calls: processes SCENE */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "subject.h"

#define WORK(name)                                                                                 \
    static SEPARATE void name(void)                                                                \
    {                                                                                              \
        REQUIRE(collatz() == 111 && #name[0]);                                                     \
    }
WORK(work_alone)
WORK(work_in_thread)
WORK(work_in_child)
WORK(work_after_exec)
WORK(work_between_calls)

static void alone(void)
{
    repeat_for(0.15, work_alone);
}

static void *run_thread(void *name)
{
    pthread_setname_np(pthread_self(), name);
    repeat_for(0.08, work_in_thread);
    return NULL;
}

static void threads(void)
{
    pthread_t made[3];
    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&made[i], NULL, run_thread, "worker") == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(made[i], NULL);
}

static void await_success(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void after_exec(void)
{
    repeat_for(0.1, work_after_exec);
}

static void fork_and_exec(void)
{
    pid_t child = fork();
    if (child == 0) {
        repeat_for(0.1, work_in_child);
        execl("/proc/self/exe", "processes", "after-exec", NULL);
        _exit(1);
    }
    await_success(child);
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

/* So many threads are slow to look through, so a sampler that polls does that seldom. */
static void crowded_forks(void)
{
    pthread_t idle;
    for (int i = 0; i < 1000; i++)
        REQUIRE(pthread_create(&idle, NULL, sleep_for_ever, NULL) == 0);
    for (int i = 0; i < 3; i++) {
        repeat_for(0.3, work_alone);
        pid_t child = fork();
        if (child == 0) {
            repeat_for(0.7, work_in_child);
            _exit(0);
        }
        await_success(child);
    }
}

/* So that bursts run into the system call. */
static void many_forks(void)
{
    for (double end = thread_seconds() + 0.2; thread_seconds() < end;) {
        repeat_for(0.001, work_between_calls);
        pid_t child = fork();
        if (child == 0)
            _exit(collatz() != 111);
        await_success(child);
    }
}

/* The second is likely to get the addresses of the first. */
static void libraries(void)
{
    static const char *const paths[] = {"./first.so", "./second.so"};
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(paths[i], RTLD_NOW);
        REQUIRE(library);
        repeat_for(0.1, (void (*)(void))dlsym(library, i ? "work_in_second" : "work_in_first"));
        dlclose(library);
    }
}

/* These fail with EINTR after any stop, even with no handler. */
static void waits(void)
{
    int epoll = epoll_create1(0);
    sigset_t none;
    sigemptyset(&none);
    struct epoll_event event;
    for (int round = 0; round < 150; round++) {
        repeat_for(0.0004, work_between_calls);
        REQUIRE(epoll_wait(epoll, &event, 1, 1) == 0);
        repeat_for(0.0004, work_between_calls);
        REQUIRE(sigtimedwait(&none, NULL, &(struct timespec){0, 100000}) < 0 && errno == EAGAIN);
        REQUIRE(nanosleep(&(struct timespec){0, 100000}, NULL) == 0);
    }
}

/* A stop in the middle of these would make them return a short count. */
static void transfers(void)
{
    static char block[1 << 20];
    int ends[2], zeros = open("/dev/zero", O_RDONLY);
    REQUIRE(pipe(ends) == 0);
    pid_t child = fork();
    close(ends[child == 0]);
    while (child == 0)
        if (read(ends[0], block, sizeof block) <= 0)
            _exit(0);
    for (double end = thread_seconds() + 0.25; thread_seconds() < end;) {
        repeat_for(0.0002, work_between_calls);
        REQUIRE(read(zeros, block, sizeof block) == sizeof block);
        repeat_for(0.0002, work_between_calls);
        REQUIRE(write(ends[1], block, sizeof block) == sizeof block);
    }
    close(ends[1]);
    await_success(child);
}

static void *work_until_end_of_input(void *unused)
{
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0)
        repeat_for(0.002, work_in_thread);
    return unused;
}

static void service(void)
{
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, work_until_end_of_input, NULL) == 0);
    puts("ready");
    fflush(stdout);
    char byte;
    REQUIRE(read(STDIN_FILENO, &byte, 1) == 0);
    pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"alone", alone},
        {"threads", threads},
        {"fork", fork_and_exec},
        {"after-exec", after_exec},
        {"many-forks", many_forks},
        {"dlopen", libraries},
        {"waits", waits},
        {"transfers", transfers},
        {"service", service},
        {"crowded-forks", crowded_forks},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
