/* The program that the seeds were recorded from, and that the fuzz targets look addresses up in. It
 * needs no library, so that it stays small. It runs briefly, or for long if given any argument. */
#define CALLED __attribute__((noinline)) static

static volatile unsigned total;

static inline unsigned mix(unsigned value)
{
    return value & 1 ? value * 3 + total : value / 2;
}

CALLED unsigned leaf(unsigned value)
{
    for (unsigned i = 0; i < value % 3; i++)
        total += mix(i + total);
    return total;
}

CALLED unsigned tail(unsigned value)
{
    return leaf(mix(value));
}

CALLED unsigned recurse(unsigned depth)
{
    return depth ? mix(recurse(depth - 1)) ^ leaf(depth) : 1;
}

CALLED void run(unsigned count)
{
    static unsigned (*const volatile steps[])(unsigned) = {leaf, tail, recurse};
    for (unsigned i = 0; i < count; i++)
        total += steps[i % 3](i % 4);
}

void _start(void);
void _start(void)
{
    const long *argument_count = (const long *)__builtin_frame_address(0) + 1;
    run(*argument_count > 1 ? 10000000 : 6);
    __asm__ volatile("syscall" : : "a"(231), "D"(0)); /* exit_group(0) */
}
