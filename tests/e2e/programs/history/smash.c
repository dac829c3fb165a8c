/* Overwrites its own return address, with the first argument in hexadecimal, and the frames above
 * it, so that a backtrace after the crash shows nothing. */
#include <stdint.h>
#include <stdlib.h>

__attribute__((noinline)) static void copy_name(uintptr_t junk)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    for (int i = 0; i < 16; i++)
        frame[i] = junk;
}

__attribute__((noinline)) static void parse_request(uintptr_t junk)
{
    copy_name(junk);
}

int main(int argc, char **argv)
{
    parse_request(strtoull(argv[argc - 1], NULL, 16));
    return 0;
}
