/* For lli and llvm-jitlink. */
__attribute__((noinline)) static unsigned crunch(unsigned count)
{
    unsigned sum = 1;
    while (count--)
        sum = sum * 31 % (count | 3) + count; /* the hot line */
    return sum;
}

__attribute__((noinline)) static unsigned outer(unsigned count)
{
    return crunch(count) | 1;
}

int main(void)
{
    volatile unsigned count = 60000000;
    return outer(count) == 0;
}
