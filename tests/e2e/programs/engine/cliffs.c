/* cliffs SCENE COUNT: does one thing that many times, which must cost the same each time. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../branches/subject.h"

enum { PAGE = 4096 };

static long count;

static unsigned char *map_code(const void *code, size_t size, int protection)
{
    unsigned char *page =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    REQUIRE(mprotect(page, PAGE, protection) == 0);
    return page;
}

static void mappings(void)
{
    for (long i = 0; i < count; i++)
        ((void (*)(void))map_code("\xc3", 1, PROT_READ | PROT_EXEC))();
}

static void execute_only(void)
{
    static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3"; /* dec rdi; jnz; ret */
    ((void (*)(long))map_code(loop, sizeof loop, PROT_EXEC))(count);
}

static void *meet(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void threads(void)
{
    pthread_barrier_t barrier;
    pthread_t *made = calloc(count, sizeof *made);
    pthread_barrier_init(&barrier, NULL, count);
    for (long i = 0; i < count; i++)
        REQUIRE(pthread_create(&made[i], NULL, meet, &barrier) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(made[i], NULL);
    free(made);
}

/* As some JITs do, it changes code that it may not write to. It opens the way only later. */
static void forced_writes(void)
{
    unsigned char *code = map_code("\xb8\0\0\0\0\xc3", 6, PROT_READ | PROT_EXEC); /* mov eax; ret */
    REQUIRE(((int (*)(void))code)() == 0);
    int memory = open("/proc/self/mem", O_RDWR);
    for (int i = 1; i <= count; i++) {
        if (pwrite(memory, &i, sizeof i, (off_t)(code + 1)) != sizeof i)
            exit(77);
        REQUIRE(((int (*)(void))code)() == i);
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"mappings", mappings},
                                          {"execute-only", execute_only},
                                          {"threads", threads},
                                          {"forced-writes", forced_writes},
                                          {0}};
    count = strtol(argv[argc - 1], NULL, 10);
    return play_scene(scenes, argc, argv);
}
