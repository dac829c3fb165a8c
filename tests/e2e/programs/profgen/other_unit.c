/* The second translation unit of shapes.c, and sometimes a library of its own. */
unsigned other_unit(unsigned seed);

static volatile unsigned sink;

static __attribute__((noinline)) unsigned helper(unsigned value)
{
    for (int i = 0; i < 20; i++)
        sink = value & 1 ? value * 3 + sink : value / 2;
    return value + sink;
}

unsigned other_unit(unsigned seed)
{
    return seed & 64 ? helper(seed) + 1 : seed * 7;
}
