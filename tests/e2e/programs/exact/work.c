/* Work whose counts are known: `work WAY ROUNDS`. A line that a test looks for ends in its name. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

/* Not static, so that every compiler keeps their names. */
void rare(void), common(void), never(void), escape(void);
void *work(void *unused);
void descend(long depth);
void handle(int number);

static volatile long sink;
static long rounds;
static jmp_buf way_out;

APART void rare(void)
{
    sink += 3; /* rare */
}

APART void common(void)
{
    sink += 5; /* common */
}

APART void never(void)
{
    sink += 7; /* never */
}

static void (*volatile ways[])(void) = {rare, common, never};

APART void *work(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        long way = 1;
        if (i % 10 == 0) /* choice */
            way = 0;
        ways[way]();
    }
    return unused;
}

APART void descend(long depth)
{
    if (depth)
        descend(depth - 1);
    else
        longjmp(way_out, 1);
    sink++;
}

APART void handle(int number)
{
    rare();
    sink += number;
}

APART void escape(void)
{
    if (!setjmp(way_out))
        descend(rounds);
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    common();
    sink++;
}

static void run_threads(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Leaves threads running, which have done their work. */
static void *work_and_stay(void *barrier)
{
    work(NULL);
    pthread_barrier_wait(barrier);
    for (;;)
        sink++;
}

int main(int argc, char **argv)
{
    const char *way = argv[1];
    rounds = atol(argv[argc - 1]);
    if (!strcmp(way, "escape")) {
        escape();
        return 0;
    }
    work(NULL);
    if (!strcmp(way, "threads"))
        run_threads();
    if (!strcmp(way, "fork")) {
        pid_t child = fork();
        work(NULL);
        waitpid(child, NULL, 0);
    }
    if (!strcmp(way, "exec"))
        execl(argv[0], argv[0], "plain", argv[2], NULL);
    if (!strcmp(way, "crash")) {
        static pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_create(&(pthread_t){0}, NULL, work_and_stay, &barrier);
        pthread_barrier_wait(&barrier);
        *(volatile int *)sink = 0;
    }
    return 0;
}
