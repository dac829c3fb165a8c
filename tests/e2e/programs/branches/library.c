/* A library whose one function is named by -DNAME. */
#include "subject.h"

#ifndef NAME
#define NAME work_in_first
#endif

void NAME(void);
void NAME(void)
{
    REQUIRE(collatz() == 111);
}
