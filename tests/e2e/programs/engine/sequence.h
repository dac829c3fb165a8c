/* Adds to a counter per processor in a restartable sequence. Exits with 77 where there are none. */
#pragma once

#include <stdlib.h>
#include <sys/rseq.h>

enum { PROCESSORS_MAX = 4096 };

struct counters {
    long of[PROCESSORS_MAX];
};

static inline void sequence_increment(struct counters *counters)
{
    if (!__rseq_size)
        exit(77);
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    __asm__ volatile(".pushsection __rseq_cs, \"aw\"; .balign 32;"
                     "3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;"
                     "jmp 4f; .long 0x53053053;"
                     "4: lea 3b(%%rip), %%rax; mov %%rax, %[armed];"
                     "1: mov %[cpu], %%eax; mov (%[counters], %%rax, 8), %%rdx; inc %%rdx;"
                     "mov %%rdx, (%[counters], %%rax, 8); 2:"
                     : [armed] "=m"(area->rseq_cs)
                     : [cpu] "m"(area->cpu_id), [counters] "r"(counters)
                     : "rax", "rdx", "memory", "cc");
}
