/* Describes a function of its own file in a perf map, and runs it from a second, smaller mapping at
 * a low address: for long, or with an argument for a moment. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

extern const char __executable_start[]; // NOLINT(bugprone-reserved-identifier): the linker's

/* The alignment makes the program's own mapping the larger. */
__attribute__((aligned(PAGE), noinline)) static void spin(void)
{
    for (long i = 0; i < 500000000; i++)
        __asm__ volatile("");
}

int main(int count, char **arguments)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 40 Builtin:Spin\n", (uintptr_t)spin);
    fclose(map);
    /* Only a process with room for generated code is taken to have a map. */
    if (mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        return 1;
    off_t offset = (const char *)spin - __executable_start;
    void *copy = mmap((void *)0x10000000, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                      open(arguments[0], O_RDONLY), offset);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    for (int round = 0; round < (count == 1 ? 1000 : 1); round++)
        ((void (*)(void))copy)();
    return 0;
}
