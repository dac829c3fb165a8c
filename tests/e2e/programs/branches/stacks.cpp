// A call graph in which each function has one caller, left by returns, longjmp or exceptions:
// stacks SCENE
#include <csetjmp>

#include "subject.h"

static volatile int calls;
static jmp_buf landing;

// The count after each call keeps it from becoming a jump.
#define CALLER(name, callee)                                                                       \
    SEPARATE void name()                                                                           \
    {                                                                                              \
        callee();                                                                                  \
        calls = calls + 1;                                                                         \
    }

extern "C" {

SEPARATE void left_leaf()
{
    REQUIRE(collatz() == 111);
}

// Runs for longer than a burst, so only unwinding can find its caller.
SEPARATE void right_leaf()
{
    for (volatile int i = 0; i < 300000; i = i + 1)
        continue;
}

CALLER(left_middle, left_leaf)
CALLER(left_top, left_middle)
CALLER(right_top, right_leaf)

SEPARATE void jump_leaf()
{
    if (collatz() == 111)
        longjmp(landing, 1);
}

SEPARATE void throw_leaf()
{
    if (collatz() == 111)
        throw 111;
}

SEPARATE void after_jump()
{
    REQUIRE(collatz() == 111);
}

SEPARATE void after_throw()
{
    for (int i = 0; i < 10; i++)
        REQUIRE(collatz() == 111);
}

CALLER(jump_middle, jump_leaf)
CALLER(throw_middle, throw_leaf)

// It never returns within a burst.
SEPARATE void jump_top()
{
    for (volatile int round = 0; round < 1500000; round = round + 1) {
        if (!setjmp(landing)) {
            jump_middle();
            REQUIRE(!"reached");
        }
        after_jump();
    }
}

SEPARATE void throw_top()
{
    try {
        throw_middle();
        REQUIRE(!"reached");
    } catch (int thrown) {
        REQUIRE(thrown == 111);
    }
    after_throw();
    calls = calls + 1;
}
}

int main(int argc, char **argv)
{
    static const scene scenes[] = {
        {"returns",
         [] {
             repeat_for(0.15, left_top);
             repeat_for(0.1, right_top);
         }},
        {"longjmp", jump_top},
        {"exceptions", [] { repeat_for(0.2, throw_top); }},
        {},
    };
    return play_scene(scenes, argc, argv);
}
