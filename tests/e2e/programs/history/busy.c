/* Usage: busy ROUNDS [THREADS]. With 0 rounds it says "ready" and works until its input ends. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static long rounds;

__attribute__((noinline)) static unsigned odd(unsigned value)
{
    return 3 * value + 1;
}

__attribute__((noinline)) static unsigned even(unsigned value)
{
    return value / 2;
}

__attribute__((noinline)) static unsigned collatz(unsigned value)
{
    static unsigned (*const volatile steps[])(unsigned) = {even, odd};
    unsigned count = 0;
    for (; value > 1; count++)
        value = steps[value & 1](value);
    return count;
}

__attribute__((noinline)) static unsigned work(long count)
{
    volatile unsigned total = 0;
    for (long i = 0; i < count; i++)
        total += collatz(i % 1000);
    return total;
}

static void *run_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    work(2 * rounds);
    return unused;
}

__attribute__((noinline)) static void report(unsigned total)
{
    printf("%u\n", total);
}

int main(int argc, char **argv)
{
    rounds = strtol(argv[1], NULL, 10);
    for (long i = argc > 2 ? strtol(argv[2], NULL, 10) : 0; i > 0; i--) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_thread, NULL);
        pthread_join(thread, NULL);
    }
    if (!rounds) {
        puts("ready");
        fflush(stdout);
        while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 1) <= 0)
            work(20);
    }
    report(work(rounds));
    return 0;
}
