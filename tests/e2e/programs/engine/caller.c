/* With no C library, its course does not depend on where it is loaded. It exits with its sum. */
static volatile int sum;
static void (*volatile chosen)(void);

void _start(void);

static void add(void)
{
    sum++;
}

static void twice(void)
{
    sum *= 2;
}

#ifndef ROUNDS
#define ROUNDS 9
#endif

void _start(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        chosen = i % 3 ? add : twice;
        chosen();
    }
    __asm__ volatile("syscall" : : "a"(60), "D"(sum));
}
