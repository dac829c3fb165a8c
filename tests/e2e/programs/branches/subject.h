/* What the programs that get sampled share. Each checks its own results, and exits with 1 if one is
 * wrong. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SEPARATE __attribute__((noinline, used))
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _Exit(1)))

struct scene {
    const char *name;
    void (*play)(void);
};

/* Always 111: the steps that take 27 to 1 in the Collatz sequence. */
static inline __attribute__((always_inline)) int collatz(void)
{
    int steps = 0;
    for (volatile unsigned number = 27; number != 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Calls `step` for this much CPU time. */
static SEPARATE void repeat_for(double seconds, void (*step)(void))
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        for (int i = 0; i < 200; i++)
            step();
}

/* Plays the scene that the first argument names. The table ends with a row of zeros. */
static inline int play_scene(const struct scene *scenes, int argc, char **argv)
{
    for (; argc > 1 && scenes->name; scenes++) {
        if (strcmp(scenes->name, argv[1]) == 0) {
            scenes->play();
            printf("%s went well\n", argv[1]);
            return 0;
        }
    }
    return 2;
}
