/* The native program of the stored files. It needs no library, so that they hold on any machine.
 * It runs for long if given any argument. Otherwise it rewrites some code, and soon crashes. */
#include <asm/unistd.h>
#include <linux/mman.h>

#define CALLED __attribute__((noinline)) static

static volatile unsigned total;

static inline unsigned halve_or_triple(unsigned value)
{
    return value & 1 ? value * 3 + total : value / 2;
}

CALLED void leaf(unsigned value)
{
    for (unsigned i = 0; i < value % 4; i++)
        total += halve_or_triple(i + value);
}

CALLED void middle(unsigned value)
{
    leaf(value);
    total++;
}

CALLED void repeat(unsigned count)
{
    static void (*const volatile steps[])(unsigned) = {leaf, middle, middle};
    for (unsigned i = 0; i < count; i++)
        steps[i % 3](i);
}

static unsigned char *map_code(long address)
{
    register long flags __asm__("r10") = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    register long offset __asm__("r9") = 0;
    unsigned char *code;
    __asm__ volatile("syscall"
                     : "=a"(code)
                     : "a"(__NR_mmap), "D"(address), "S"(4096),
                       "d"(PROT_READ | PROT_WRITE | PROT_EXEC), "r"(flags), "r"(offset)
                     : "rcx", "r11", "memory");
    return code;
}

CALLED void write_and_run(volatile unsigned char *code, const char *bytes)
{
    for (int i = 0; bytes[i]; i++)
        code[i] = (unsigned char)bytes[i];
    ((void (*)(void))code)();
}

void _start(void);
void _start(void)
{
    const long *argument_count = (const long *)__builtin_frame_address(0) + 1;
    repeat(*argument_count > 1 ? 6000000 : 3);
    if (*argument_count == 1) {
        unsigned char *code = map_code(0x10000000);
        write_and_run(code, "\x31\xc0\xff\xc0\xc3"); /* xor; inc; ret */
        write_and_run(code, "\x90\x90\x90\xc3");     /* three nops; ret */
        __builtin_trap();
    }
    __asm__ volatile("syscall" : : "a"(__NR_exit_group), "D"(0));
}
