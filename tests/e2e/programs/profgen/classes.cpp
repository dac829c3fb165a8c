// What C++ adds to shapes.c: templates, virtual calls, exceptions, initializers and a coroutine. It
// runs for as many milliseconds of CPU time as its argument says.
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace
{

volatile unsigned sink;

template <typename Step> unsigned repeat(unsigned count, unsigned value, Step step)
{
    for (unsigned i = 0; i < count; i++)
        sink = value = step(value);
    return value;
}

struct Shape {
    virtual ~Shape() = default;
    virtual unsigned measure(unsigned scale) const = 0;
};

struct Square : Shape {
    unsigned measure(unsigned scale) const override
    {
        return repeat(5 + scale % 3, scale, [](unsigned value) { return value * value + 1; });
    }
};

struct Pair : Shape {
    Pair(const Shape &left, const Shape &right) : left(left), right(right)
    {
    }

    unsigned measure(unsigned scale) const override
    {
        return left.measure(scale + 1) * 3 + right.measure(scale / 2);
    }

    const Shape &left, &right;
};

struct Numbers {
    struct promise_type {
        unsigned value = 0;

        Numbers get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }

        std::suspend_always yield_value(unsigned next)
        {
            value = next;
            return {};
        }

        static std::suspend_always initial_suspend()
        {
            return {};
        }

        static std::suspend_always final_suspend() noexcept
        {
            return {};
        }

        static void return_void()
        {
        }

        static void unhandled_exception()
        {
        }
    };

    std::coroutine_handle<promise_type> handle;
};

} // namespace

__attribute__((noinline)) Numbers collatz(unsigned value)
{
    for (int i = 0; i < 12; i++) {
        value = repeat(3, value, [](unsigned n) { return n % 2 ? 3 * n + 1 : n / 2; });
        co_yield value;
    }
}

__attribute__((noinline)) unsigned add_up(Numbers numbers)
{
    unsigned total = 0;
    for (numbers.handle.resume(); !numbers.handle.done(); numbers.handle.resume())
        total += numbers.handle.promise().value;
    numbers.handle.destroy();
    return total;
}

__attribute__((noinline)) unsigned checked(unsigned value)
{
    if (value % 256 == 0)
        throw value;
    return value - 1;
}

// Slow enough to be sampled, in a function that profiles leave out.
const unsigned initial = repeat(3000000, 1, [](unsigned n) { return n & 2 ? n + sink : n * 5; });

int main(int argc, char **argv)
{
    long milliseconds = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 100;
    Square square;
    Pair pair(square, square), nested(pair, square), deep(nested, pair);
    const Shape *volatile shapes[] = {&square, &pair, &nested, &deep};
    unsigned seed = initial;
    do {
        for (unsigned i = 0; i < 2000; i++) {
            try {
                seed = checked(shapes[i % 4]->measure(seed) + add_up(collatz(seed + i)) + i);
            } catch (unsigned thrown) {
                seed = thrown + i + 1;
            }
        }
    } while (std::clock() < milliseconds * (CLOCKS_PER_SEC / 1000));
    std::printf("%u\n", seed);
    return 0;
}
