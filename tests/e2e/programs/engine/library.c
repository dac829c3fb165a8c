/* Built twice, with a different ROUNDS and so with different code at the same addresses. */
#ifndef ROUNDS
#define ROUNDS 1
#endif

int count(void);

int count(void)
{
    volatile int done = 0;
#pragma GCC unroll 8
    for (int i = 0; i < ROUNDS; i++)
        done++;
    return done;
}
