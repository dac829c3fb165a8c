// Throws through destructors and jumps back with longjmp: once, or often and in several threads.
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

static std::atomic<int> unwound;

struct Witness {
    ~Witness()
    {
        unwound++;
    }
};

__attribute__((noinline)) static void dive(int depth)
{
    Witness witness;
    if (depth == 0)
        throw std::out_of_range("bottom");
    dive(depth - 1);
}

static void work(int rounds)
{
    std::map<std::string, int> seen;
    for (int i = 0; i < rounds; i++) {
        try {
            dive(2);
        } catch (const std::exception &error) {
            seen[error.what() + std::to_string(i % 7)]++;
        }
    }
    std::jmp_buf place;
    if (!setjmp(place))
        std::longjmp(place, 1);
}

int main(int argc, char **)
{
    std::vector<std::thread> threads;
    for (int i = 1; i < argc; i++)
        threads.emplace_back(work, 200);
    work(1);
    for (std::thread &thread : threads)
        thread.join();
    std::printf("%d\n", unwound.load());
}
