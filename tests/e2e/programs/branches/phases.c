/* Three loops that take equally many branches, but very different times. */
#include "subject.h"

enum { ROUNDS = 12, LAPS = 1000000 };

#define LOOP(name, body)                                                                           \
    static SEPARATE void name(void)                                                                \
    {                                                                                              \
        __asm__ volatile("movl %0, %%ecx\n"                                                        \
                         "1:\n" body "\n"                                                          \
                         "decl %%ecx\n"                                                            \
                         "jnz 1b" ::"i"(LAPS)                                                      \
                         : "rax", "rcx", "xmm0", "cc");                                            \
    }

LOOP(brisk, ".rept 3\n imulq %%rax, %%rax\n .endr")
LOOP(long_winded, ".rept 40\n addq %%rax, %%rax\n .endr")
LOOP(stalled, ".rept 4\n sqrtsd %%xmm0, %%xmm0\n .endr")

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        brisk();
        long_winded();
        stalled();
    }
    return 0;
}
