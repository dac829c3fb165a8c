/* A JIT that knows only GDB's interface. Built with -DENGINE it is the library that has it, and
 * without, a program that loads the library late.
 * Usage: debugger_only LIBRARY OBJECT threads|fork|service */
#include <dlfcn.h>
#include <elf.h>
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct entry {
    struct entry *next, *previous;
    char *image;
    uint64_t size;
    int (*code)(void);
};

enum { LARGEST = 1 << 16 };

#ifdef ENGINE

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void __jit_debug_register_code(void);
struct entry *engine_compile(const char *path);
void engine_free(struct entry *entry);

__attribute__((noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" ::: "memory");
}

static void *map(int protection)
{
    return mmap(NULL, LARGEST, PROT_READ | protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The object has one section of code, which needs no relocation and starts with entry(). */
struct entry *engine_compile(const char *path)
{
    struct entry *entry = calloc(1, sizeof *entry);
    FILE *file = fopen(path, "r");
    entry->image = map(PROT_WRITE);
    entry->size = fread(entry->image, 1, LARGEST, file);
    fclose(file);
    Elf64_Shdr *section = (void *)(entry->image + ((Elf64_Ehdr *)entry->image)->e_shoff);
    while (!(section->sh_flags & SHF_EXECINSTR))
        section++;
    entry->code =
        memcpy(map(PROT_WRITE | PROT_EXEC), entry->image + section->sh_offset, section->sh_size);
    section->sh_addr = (uintptr_t)entry->code;

    pthread_mutex_lock(&mutex);
    entry->next = __jit_debug_descriptor.first;
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.action = 1;
    pthread_mutex_unlock(&mutex); /* too early, as in LLVM */
    __jit_debug_register_code();
    return entry;
}

void engine_free(struct entry *entry)
{
    pthread_mutex_lock(&mutex);
    *(entry->previous ? &entry->previous->next : &__jit_debug_descriptor.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.action = 2;
    __jit_debug_register_code();
    pthread_mutex_unlock(&mutex);
    munmap(entry->code, LARGEST);
    munmap(entry->image, LARGEST);
    free(entry);
}

#else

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

#endif
