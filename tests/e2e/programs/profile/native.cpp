// Burns CPU time in the way that its argument names.
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define OUTLINED __attribute__((noinline, noipa))

namespace shapes
{

__attribute__((always_inline)) inline void spin(long count)
{
    asm volatile("1: dec %0; jnz 1b" : "+r"(count)); // the hot line
}

static bool has_time_left(long milliseconds)
{
    timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds;
}

template <typename T> OUTLINED void burn(T milliseconds)
{
    while (has_time_left(milliseconds))
        spin(1000000);
}

OUTLINED void in_thread()
{
    burn(150);
    asm volatile("");
}

OUTLINED void in_handler(int)
{
    burn(200);
    asm volatile("");
}

OUTLINED void read_clock()
{
    timespec now;
    while (has_time_left(300))
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

OUTLINED void call_library()
{
    while (has_time_left(300))
        for (int i = 0; i < 100000; i++)
            asm volatile("" : : "r"(abs(i)));
}

} // namespace shapes

int main(int, char **argv)
{
    std::string mode = argv[1] ? argv[1] : "";
    if (mode == "family") {
        std::thread thread(shapes::in_thread);
        if (fork() == 0)
            execl(argv[0], argv[0], nullptr);
        thread.join();
        wait(nullptr);
        return 7;
    }
    if (mode == "signal") {
        signal(SIGUSR1, shapes::in_handler);
        raise(SIGUSR1);
    } else if (mode == "vdso") {
        shapes::read_clock();
    } else if (mode == "plt") {
        shapes::call_library();
    } else if (mode == "forever") {
        std::thread thread([] { shapes::burn(60000L); });
        if (write(STDOUT_FILENO, "ready\n", 6) > 0)
            thread.join();
    } else {
        shapes::burn(200);
    }
    return 0;
}
