/* Equal loops: in the three ages of many short "threads" or "processes", or with "faults" and
 * without. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "subject.h"

enum { LIVES = 700, LAPS = 500000, FILLS = 60, SIZE = 16 << 20, STEP = 16 };

#define AGE(name, factor)                                                                          \
    static SEPARATE void name(void)                                                                \
    {                                                                                              \
        for (unsigned lap = 0, state = 1; lap < LAPS; lap++) {                                     \
            state = state * (factor) + 1;                                                          \
            __asm__ volatile("" : "+r"(state));                                                    \
        }                                                                                          \
    }

AGE(youth, 1664525)
AGE(prime, 1664527)
AGE(old_age, 1664529)

#define FILL(name, value)                                                                          \
    static SEPARATE void name(volatile char *bytes)                                                \
    {                                                                                              \
        for (long i = 0; i < SIZE; i += STEP)                                                      \
            bytes[i] = (value);                                                                    \
    }

FILL(fresh, 1)
FILL(warm, 2)

static void *live(void *unused)
{
    youth();
    prime();
    old_age();
    return unused;
}

static char *map(void)
{
    return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void fill(void)
{
    char *kept = map();
    for (int i = 0; i < FILLS; i++) {
        char *bytes = map();
        fresh(bytes);
        munmap(bytes, SIZE);
        warm(kept);
    }
}

int main(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "faults") == 0) {
        fill();
        return 0;
    }
    for (int i = 0; i < LIVES; i++) {
        pthread_t thread;
        if (strcmp(argv[argc - 1], "threads") == 0) {
            pthread_create(&thread, NULL, live, NULL);
            pthread_join(thread, NULL);
        } else if (fork() == 0) {
            _exit(live(NULL) != NULL);
        } else {
            wait(NULL);
        }
    }
    return 0;
}
