/* Has one of everything that a profile treats specially: inlining, recursion, tail calls, indirect
 * calls, a jump table, callbacks from a library, cold code, unrolled loops and a locked
 * instruction. It runs for as many milliseconds of CPU time as its argument says. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

unsigned other_unit(unsigned seed);
unsigned start_of_chain(unsigned value), middle_of_chain(unsigned value);
unsigned last_in_chain(unsigned value), never_runs(unsigned value);

static volatile unsigned sink;
static unsigned shared_count;

static inline unsigned rotate(unsigned value, int by)
{
    return value << by | value >> (32 - by);
}

static inline unsigned mix(unsigned value)
{
    if (value & 4)
        return rotate(value * 2654435761U, 7);
    return rotate(value, 3) + 12345;
}

/* other_unit.c has a function of this name too. */
static NOINLINE unsigned helper(unsigned value)
{
    for (int i = 0; i < 3; i++)
        sink = value = mix(value + (unsigned)i);
    return value;
}

static NOINLINE unsigned fibonacci(unsigned n)
{
    if (n < 2)
        return helper(n) & 1;
    sink = n;
    return fibonacci(n - 1) ^ (fibonacci(n - 2) * 3);
}

static unsigned pong(unsigned n, unsigned seed);

static NOINLINE unsigned ping(unsigned n, unsigned seed)
{
    if (!n)
        return helper(seed) + 1;
    if (seed & 8)
        return ping(n - 1, mix(seed)) / 3;
    return pong(n - 1, mix(seed)) / 5;
}

static NOINLINE unsigned pong(unsigned n, unsigned seed)
{
    if (seed & 16)
        return ping(n, mix(seed)) / 7;
    return ping(n, mix(seed + 1)) / 9;
}

NOINLINE unsigned last_in_chain(unsigned value)
{
    for (unsigned i = 0; i < 40 + (value & 7); i++)
        sink = i & 1 ? sink + i : mix(sink);
    return value + sink;
}

NOINLINE unsigned middle_of_chain(unsigned value)
{
    sink = value;
    return last_in_chain(value * 5);
}

NOINLINE unsigned start_of_chain(unsigned value)
{
    sink = value + 1;
    return middle_of_chain(value ^ 9);
}

static NOINLINE __attribute__((cold)) void complain(unsigned value)
{
    sink = helper(value);
}

static NOINLINE unsigned dispatch(unsigned value)
{
    switch (value % 7) {
    case 0:
        return mix(value) + sink;
    case 1:
        return helper(value) * 3;
    case 2:
        __atomic_fetch_add(&shared_count, 1, __ATOMIC_SEQ_CST);
        return value + 2;
    case 3:
        complain(value);
        sink += 11;
        return sink * value;
    case 4:
        return other_unit(value) - 4;
    case 5:
        return value / (sink | 1);
    default:
        return ~value;
    }
}

static int compare(const void *a, const void *b)
{
    unsigned left = mix(*(const unsigned *)a), right = mix(*(const unsigned *)b);
    return (left > right) - (left < right);
}

static NOINLINE unsigned sum(const unsigned *values, unsigned count)
{
    unsigned total = 0;
    for (unsigned i = 0; i < count; i++)
        total += values[i] * 3;
    return total;
}

NOINLINE unsigned never_runs(unsigned value)
{
    return mix(value) * mix(value + 1);
}

static unsigned (*volatile const steps[])(unsigned) = {helper, dispatch, start_of_chain,
                                                       other_unit};

static NOINLINE unsigned one_round(unsigned seed)
{
    unsigned values[12];
    for (int i = 0; i < 12; i++)
        values[i] = seed = dispatch(mix(seed) + (unsigned)i) + steps[(seed >> 5) % 4](seed);
    qsort(values, 12, sizeof *values, compare);
    seed += sum(values, 8 + seed % 5) + start_of_chain(seed);
    return seed + fibonacci(4 + seed % 3) + ping(2 + seed % 5, seed);
}

int main(int argc, char **argv)
{
    long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    unsigned seed = 1;
    do {
        for (int i = 0; i < 200; i++)
            seed = one_round(seed);
    } while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000));
    printf("%u\n", argc > 9 ? never_runs(seed) : seed);
    return 0;
}
