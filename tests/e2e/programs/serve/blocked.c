/* One thread runs generated code and then blocks for good. The other replaces that code with 24 MB
 * of later versions, and stops with SIGUSR1. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 16 * 4096, VERSIONS = 384, JUMP_SIZE = 5 };
static unsigned char *code;
static sem_t has_run;

/* Each page of a version jumps to the next, over bytes that no other version has. */
static void write_version(int version)
{
    mprotect(code, SIZE, PROT_READ | PROT_WRITE);
    memset(code, version, SIZE);
    for (int page = 0; page < SIZE; page += 4096)
        memcpy(code + page, "\xe9\xfb\x0f\0\0", JUMP_SIZE);
    code[SIZE - 4096] = 0xc3; /* ret */
    mprotect(code, SIZE, PROT_READ | PROT_EXEC);
}

static void *run_and_block(void *unused)
{
    mprotect(code, SIZE, PROT_READ | PROT_WRITE);
    static const unsigned char first[] = {0xb8, 0x34, 0x12,
                                          0,    0,    0xc3}; /* mov $0x1234, %eax; ret */
    memcpy(code, first, sizeof first);
    mprotect(code, SIZE, PROT_READ | PROT_EXEC);
    ((void (*)(void))code)();
    sem_post(&has_run);
    pause();
    return unused;
}

int main(void)
{
    code = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sem_init(&has_run, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, run_and_block, NULL);
    sem_wait(&has_run);
    for (int version = 0; version < VERSIONS; version++) {
        write_version(version);
        ((void (*)(void))code)();
    }
    return raise(SIGUSR1);
}
