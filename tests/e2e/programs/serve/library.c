/* The shared library of threaded.c. */
#include "library.h"

volatile long visits;

__attribute__((noinline)) long descend(long depth)
{
    if (!depth)
        return visits;               /* @bottom */
    long below = descend(depth - 1); /* @descend_call */
    visits = below + depth;          /* @descend_after */
    return visits;
}

__attribute__((noinline)) void deliver(long *place, long value)
{
    *place = value; /* @deliver */
}
