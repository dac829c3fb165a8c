/* For debugging at -O2, with a shared library. One thread works while a second is blocked and a
 * third keeps waking. With an argument, the worker crashes. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "library.h"

static pthread_barrier_t started;
static volatile int is_done;
static volatile long result;
static int channel[2];

static void on_signal(int number)
{
    result += number; /* @handler */
}

static inline __attribute__((always_inline)) void scale(void)
{
    result *= 3; /* @inlined */
}

__attribute__((noinline)) static void *work(void *place)
{
    pthread_barrier_wait(&started);
    raise(SIGUSR1);         /* @raise */
    result += descend(3);   /* @work_descend */
    scale();                /* @work_scale */
    result += 1;            /* @work_add */
    deliver(place, result); /* @work_deliver */
    is_done = 1;            /* @work_done */
    return NULL;
}

static void *block(void *unused)
{
    char byte;
    pthread_barrier_wait(&started);
    return read(channel[0], &byte, 1) == 0 ? unused : channel;
}

static void *idle(void *unused)
{
    pthread_barrier_wait(&started);
    while (!is_done)
        usleep(1000);
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_t worker, blocked, busy;
    long delivered = 0;
    void *failure = NULL;
    signal(SIGUSR1, on_signal);
    if (pipe(channel) != 0 || pthread_barrier_init(&started, NULL, 3) != 0)
        return 1;
    pthread_create(&worker, NULL, work, argc > 1 ? NULL : &delivered);
    pthread_create(&blocked, NULL, block, NULL);
    pthread_create(&busy, NULL, idle, NULL);
    pthread_join(worker, NULL);
    close(channel[1]);
    pthread_join(blocked, &failure);
    pthread_join(busy, NULL);
    printf("delivered %ld%s\n", delivered, failure ? ", but a read failed" : "");
    return 0;
}
