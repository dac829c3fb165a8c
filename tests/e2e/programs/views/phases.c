/* Usage: phases ROUNDS PERCENT
 * Six functions take turns at equal work, except that `knead` does PERCENT of its share. */
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 100000 };

static unsigned long state = 1;

static inline __attribute__((always_inline)) void churn(long steps, unsigned long salt)
{
    for (long step = 0; step < steps; step++)
        state = state * 6364136223846793005UL + (state >> 33) + salt;
}

#define PHASE(name, salt)                                                                          \
    static __attribute__((noinline)) void name(long steps)                                         \
    {                                                                                              \
        churn(steps, salt);                                                                        \
    }
PHASE(weigh, 1)
PHASE(sift, 3)
PHASE(stir, 5)
PHASE(knead, 7)
PHASE(shape, 9)
PHASE(bake, 11)

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long percent = strtol(argv[2], NULL, 10);
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        /* Rounds of one length could fall in step with the sampling. */
        long steps = STEPS + (long)(state >> 48);
        weigh(steps);
        sift(steps);
        stir(steps);
        knead(steps * percent / 100);
        shape(steps);
        bake(steps);
    }
    printf("%lu\n", state);
    return 0;
}
