// Each way of leaving a function, chosen by the first argument. Every scene ends by calling
// after(), which must then lie directly under it.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noinline, noipa))

static volatile int sink;
static jmp_buf landing;
static sigjmp_buf signal_landing;
static ucontext_t scheduler, worker;

FUNCTION void after()
{
    sink = 0;
}
FUNCTION void leaf()
{
    sink = 1;
}

FUNCTION void tail_caller()
{
    sink = 2;
    leaf();
}

FUNCTION void recurse(int depth, void (*bottom)())
{
    if (depth)
        recurse(depth - 1, bottom);
    else
        bottom();
    sink = depth;
}

FUNCTION void jump_out()
{
    longjmp(landing, 1);
}
FUNCTION void throw_out()
{
    throw 1;
}
FUNCTION void send_signal()
{
    raise(SIGUSR1), sink = 3;
}
FUNCTION void handler(int)
{
    leaf(), sink = 4;
}
FUNCTION void jumping_handler(int)
{
    siglongjmp(signal_landing, 1);
}

FUNCTION void scene_tail()
{
    tail_caller(), after(), sink = 5;
}
FUNCTION void scene_library()
{
    sink = getppid(), after(), sink = 5;
}
FUNCTION void scene_recursion()
{
    recurse(3, leaf), after(), sink = 5;
}

FUNCTION void scene_signal()
{
    signal(SIGUSR1, handler);
    send_signal(), after(), sink = 5;
}

FUNCTION void scene_longjmp()
{
    if (!setjmp(landing))
        recurse(3, jump_out);
    after(), sink = 5;
}

FUNCTION void scene_siglongjmp()
{
    signal(SIGUSR1, jumping_handler);
    if (!sigsetjmp(signal_landing, 1))
        recurse(3, send_signal);
    after(), sink = 5;
}

FUNCTION void scene_exception()
{
    try {
        recurse(3, throw_out);
    } catch (int) {
        sink = 6;
    }
    after(), sink = 5;
}

// The exception passes three calls of this function before the outermost one catches it.
FUNCTION void catch_at_top(int depth)
{
    if (depth == 3) {
        try {
            catch_at_top(depth - 1);
        } catch (int) {
            leaf();
        }
    } else if (depth) {
        catch_at_top(depth - 1);
    } else {
        throw_out();
    }
    sink = depth;
}

FUNCTION void scene_recursive_exception()
{
    catch_at_top(3), after(), sink = 5;
}

FUNCTION void yield()
{
    swapcontext(&worker, &scheduler), sink = 7;
}

FUNCTION void work()
{
    for (;;)
        recurse(2, yield);
}

FUNCTION void scene_coroutine()
{
    static char stack[1 << 16];
    getcontext(&worker);
    worker.uc_stack = {stack, 0, sizeof stack};
    makecontext(&worker, work, 0);
    for (int i = 0; i < 5; i++)
        swapcontext(&scheduler, &worker);
    after(), sink = 5;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)();
    } scenes[] = {
        {"tail", scene_tail},           {"library", scene_library},
        {"recursion", scene_recursion}, {"signal", scene_signal},
        {"longjmp", scene_longjmp},     {"siglongjmp", scene_siglongjmp},
        {"exception", scene_exception}, {"recursive_exception", scene_recursive_exception},
        {"coroutine", scene_coroutine}};
    for (const auto &scene : scenes)
        if (argc < 2 || strcmp(argv[1], scene.name) == 0)
            scene.play();
    return 0;
}
