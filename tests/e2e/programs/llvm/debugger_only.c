/* Usage: debugger_only ENGINE OBJECT threads|fork|service
 * Loads engine.c as a library, late, and has it run the object. */
#include <dlfcn.h>
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine.h"

enum { THREADS = 3 };

static struct entry *(*compile)(const char *path);
static void (*release)(struct entry *entry);
static const char *object;
static pthread_barrier_t loaded;
static volatile sig_atomic_t traps;

static void count_trap(int signal)
{
    traps += signal == SIGTRAP;
}

static void *run_once(void *unused)
{
    pthread_barrier_wait(&loaded);
    compile(object)->code();
    return unused;
}

static int input_has_ended(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

static void *keep_compiling(void *unused)
{
    pthread_barrier_wait(&loaded);
    while (!input_has_ended())
        release(compile(object));
    return unused;
}

static void run_in_child(void)
{
    int status;
    if (fork() == 0)
        _exit(compile(object)->code());
    if (wait(&status) < 0 || status)
        errx(1, "the child failed");
}

static void serve(void)
{
    struct entry *early = compile(object);
    puts("ready");
    fflush(stdout);
    while (!input_has_ended())
        early->code();
}

int main(int count, char **arguments)
{
    const char *scenario = arguments[count - 1];
    int is_service = strcmp(scenario, "service") == 0, forks = strcmp(scenario, "fork") == 0;
    int thread_count = forks ? 0 : THREADS;
    pthread_t threads[THREADS];
    object = arguments[2];
    signal(SIGTRAP, count_trap);
    pthread_barrier_init(&loaded, NULL, (unsigned)thread_count + 1);
    for (int i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, is_service ? keep_compiling : run_once, NULL);

    void *library = dlopen(arguments[1], RTLD_NOW);
    compile = dlsym(library, "engine_compile");
    release = dlsym(library, "engine_free");
    pthread_barrier_wait(&loaded);
    if (forks)
        run_in_child();
    if (is_service)
        serve();
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    __asm__ volatile("int3");
    printf("traps: %d\n", traps);
    return 7;
}
