// Code that gcc's DWARF names or places unlike gcc's own profile reader: an inlined lambda whose
// head spans lines, two that are not inlined, and an inlined constructor. Each has one branch with
// a bias of its own. It runs for as many milliseconds of CPU time as its argument says.
#include <cstdlib>
#include <ctime>

volatile unsigned sink;

struct Counter {
    explicit Counter(unsigned x)
    {
        if (x % 16 == 5)
            sink = x / 11;
        else
            sink = sink - x;
    }
};

template <class F> __attribute__((noinline)) void each(unsigned count, F f)
{
    for (unsigned i = 0; i < count; i++)
        f(i);
}

int main(int, char **argv)
{
    unsigned a = sink, b = sink;
    // clang-format off
    auto first = [](unsigned x) __attribute__((noinline)) {
        if (x % 8 == 3)
            sink = x / 9;
        else
            sink = sink ^ x;
    };
    auto second = [](unsigned x) __attribute__((noinline)) {
        if (x % 4 == 1)
            sink = x / 13;
        else
            sink = sink | x;
    };
    do {
        each(20000 + a, [a,
                         b](unsigned x)
        {
            if (x % 64 == 2)
                sink = x / 7 + a;
            else
                sink = sink + x + b;
        });
        // clang-format on
        for (unsigned i = 0; i < 5000 + a; i++) {
            first(i);
            second(i);
            Counter counter(i);
        }
    } while (clock() < strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000));
}
