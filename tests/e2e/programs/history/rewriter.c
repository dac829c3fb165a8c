/* Usage: rewriter VERSIONS. Writes one function after another at the same address and runs each.
 * Version N has N % 4 nops, and returns N. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

int main(int argc, char **argv)
{
    enum { PAGE = 4096 };
    unsigned char *page =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int versions = (int)strtol(argv[argc - 1], NULL, 10);
    for (int version = 0; version < versions; version++) {
        int nops = version % 4;
        mprotect(page, PAGE, PROT_READ | PROT_WRITE);
        memset(page, 0x90, nops);
        page[nops] = 0xb8; /* mov $version, %eax */
        memcpy(page + nops + 1, &version, sizeof version);
        page[nops + 5] = 0xc3; /* ret */
        mprotect(page, PAGE, PROT_READ | PROT_EXEC);
        if (((int (*)(void))page)() != version)
            return 1;
    }
    struct timespec now;
    return clock_gettime(CLOCK_MONOTONIC, &now);
}
