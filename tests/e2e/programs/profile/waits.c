/* Waits in known places. Prints how long it was in each, by its own clock, and fails if a call
 * comes back early. Usage: waits SCENARIO MILLISECONDS */
#include <alloca.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used)) /* which also keeps it from being cloned */

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double off_cpu(void)
{
    return now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);
}

static double deadline;
static int poller;

static KEEP void compute(double seconds)
{
    for (double end = now(CLOCK_MONOTONIC) + seconds; now(CLOCK_MONOTONIC) < end;)
        for (volatile int i = 0; i < 2000; i++)
            continue;
}

/* epoll_wait is never restarted, so it fails if the thread is so much as stopped. */
static KEEP double wait_long(void)
{
    struct epoll_event events[1500]; /* a frame that is larger than the first copy of a stack */
    double start = off_cpu();
    if (epoll_wait(poller, events, 1500, 30) != 0)
        exit(3);
    return off_cpu() - start;
}

static KEEP double wait_briefly(int times, long nanoseconds)
{
    char *volatile scratch = alloca((size_t)times * 16);
    (void)scratch;
    double start = off_cpu();
    while (times--)
        if (nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL) != 0)
            exit(3);
    return off_cpu() - start;
}

static KEEP void alternate(int times, long nanoseconds)
{
    double long_sum = 0, brief_sum = 0;
    while (now(CLOCK_MONOTONIC) < deadline) {
        long_sum += wait_long();
        compute(0.005);
        brief_sum += wait_briefly(times, nanoseconds);
    }
    printf("wait_long %f\nwait_briefly %f\n", long_sum, brief_sum);
}

static KEEP void *compete(void *sum)
{
    double start = off_cpu();
    compute(deadline - now(CLOCK_MONOTONIC));
    *(double *)sum = off_cpu() - start;
    return NULL;
}

static KEEP void share_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t other;
    double sums[2];
    pthread_create(&other, NULL, compete, &sums[0]);
    compete(&sums[1]);
    pthread_join(other, NULL);
    printf("compete %f\n", sums[0] + sums[1]);
}

static KEEP void *first_worker(void *unused)
{
    compute(deadline - now(CLOCK_MONOTONIC));
    __asm__ volatile(""); /* no tail call */
    return unused;
}

static KEEP void *second_worker(void *unused)
{
    printf("%d\n", gettid());
    fflush(stdout);
    while (now(CLOCK_MONOTONIC) < deadline) {
        compute(0.005);
        wait_briefly(1, 5000000);
    }
    return unused;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    deadline = now(CLOCK_MONOTONIC) + strtod(arguments[2], NULL) / 1000;
    poller = epoll_create1(0);
    pthread_t thread;
    if (strcmp(arguments[1], "long") == 0) {
        alternate(1, 10000000);
    } else if (strcmp(arguments[1], "brief") == 0) {
        alternate(100, 50000);
    } else if (strcmp(arguments[1], "compete") == 0) {
        share_one_processor();
    } else {
        pthread_create(&thread, NULL, second_worker, NULL);
        first_worker(NULL);
    }
    return 0;
}
