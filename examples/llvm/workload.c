/* Something for the LLVM examples to run: clang -O2 -g -fPIC -c -emit-llvm workload.c */
int entry(void);

static inline unsigned long scramble(unsigned long value, unsigned long modulus)
{
    return value * value % modulus;
}

static __attribute__((noinline)) unsigned long churn(unsigned long seed)
{
    volatile unsigned long modulus = 1000003;
    for (unsigned long i = 0; i < 1000000; i++)
        seed = scramble(seed + i, modulus);
    return seed;
}

int entry(void)
{
    unsigned long total = 0;
    for (unsigned long round = 0; round < 40; round++)
        total += churn(round);
    return total == 0;
}
