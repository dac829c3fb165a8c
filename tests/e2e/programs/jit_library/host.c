/* Usage: host SCENARIO [ARGUMENT]
 * Uses libperfloom-jit as PERFLOOM_JIT says. Prints its pid, waits for the end of its standard
 * input, and plays the scenario. Needs only libc, so that it builds for any target. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <perfloom/jit.h>

#ifdef __aarch64__
enum { STACK = PERFLOOM_JIT_AARCH64_SP, FRAME = PERFLOOM_JIT_AARCH64_FP };
#else
enum { STACK = PERFLOOM_JIT_X86_64_RSP, FRAME = PERFLOOM_JIT_X86_64_RBP };
#endif

static struct perfloom_jit *jit;
static const char *argument;

static struct perfloom_jit *open_handle(void)
{
    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_FROM_ENVIRONMENT, 0, NULL};
    struct perfloom_jit *handle;
    struct perfloom_error error;
    if (perfloom_jit_open(&options, &handle, &error))
        errx(1, "%s", error.message);
    return handle;
}

/* Function N lies at N * 4096 and has 200 + N % 8 bytes of the value N. */
static int try_load(struct perfloom_jit *handle, const char *name, unsigned number,
                    struct perfloom_error *error)
{
    static const struct perfloom_jit_step steps[] = {
        {4, PERFLOOM_JIT_FRAME_AT, STACK, 160}, {4, PERFLOOM_JIT_SAVED_AT, FRAME, -16},
        {8, PERFLOOM_JIT_FRAME_AT, FRAME, 16},  {8, PERFLOOM_JIT_SAVED_AT, 3, 400},
        {196, PERFLOOM_JIT_FRAME_AT, STACK, 8}, {196, PERFLOOM_JIT_RESTORED, FRAME, 0},
    };
    unsigned char code[208];
    struct perfloom_jit_function function = {
        .struct_size = sizeof function,
        .name = name,
        .code = memset(code, (int)(number % 256), sizeof code),
        .code_size = 200 + number % 8,
        .address = (uint64_t)number * 4096,
        .lines = &(struct perfloom_jit_line){.line = number, .file = "source"},
        .line_count = 1,
        .steps = steps,
        .step_count = sizeof steps / sizeof *steps,
        .room_after = 2048,
    };
    return perfloom_jit_load(handle, &function, error);
}

static void load(struct perfloom_jit *handle, const char *name, unsigned number)
{
    struct perfloom_error error;
    if (try_load(handle, name, number, &error))
        errx(1, "%s", error.message);
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        if (pthread_create(&threads[i], NULL, body, (void *)i))
            errx(1, "cannot start a thread");
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void play_one(void)
{
    load(jit, argument, 1);
}

/* Half of the threads share a handle; the others keep opening and closing their own. */
static void *load_many(void *thread)
{
    for (unsigned number = (unsigned)(uintptr_t)thread * 2000 + 1, i = 0; i < 20; i++) {
        struct perfloom_jit *own = (uintptr_t)thread % 2 ? open_handle() : NULL;
        for (int j = 0; j < 100; j++)
            load(own ? own : jit, "threaded", number++);
        perfloom_jit_close(own);
    }
    return NULL;
}

static void play_threads(void)
{
    run_threads(load_many);
}

static void *load_or_fork(void *thread)
{
    for (unsigned i = 0; i < 3; i++) {
        for (unsigned j = 0; j < 500; j++)
            load(jit, "parent", 1);
        pid_t child = thread ? -1 : fork();
        if (child == 0) {
            if (chdir("/") == 0 && i)
                load(jit, "child", i);
            perfloom_jit_close(jit);
            _exit(0);
        }
        int status;
        if (child > 0 && (waitpid(child, &status, 0) != child || status))
            errx(1, "a child failed");
        if (child > 0)
            printf("%d\n", child);
    }
    return NULL;
}

static void play_fork(void)
{
    run_threads(load_or_fork);
}

static void play_exec(void)
{
    load(jit, "before exec", 2);
    execl("/proc/self/exe", "host", "one", "after exec", (char *)NULL);
    err(1, "cannot exec");
}

static void *load_for_ever(void *thread)
{
    for (unsigned number = (unsigned)(uintptr_t)thread + 1;; number += 4) {
        load(jit, "killed", number);
        if (number % 64 < 4)
            dprintf(STDOUT_FILENO, "%u\n", number);
    }
    return NULL;
}

static void play_endless(void)
{
    run_threads(load_for_ever);
}

static void play_until_full(void)
{
    rlim_t limit = strtoul(argument, NULL, 10);
    if (limit && setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) != 0)
        err(1, "cannot limit the size of files");
    perfloom_jit_close(jit);
    jit = open_handle();
    struct perfloom_error error;
    unsigned count = 0;
    while (try_load(jit, "filling", count + 1, &error) == 0)
        count++;
    if (try_load(jit, "filling", count + 1, NULL) == 0)
        errx(1, "a full disk took more");
    printf("%u\n%s\n", count, error.message);
}

/* Enough for a second view of the file. */
static void play_large(void)
{
    enum { SIZE = 1 << 20 };
    struct perfloom_jit_function function = {.struct_size = sizeof function,
                                             .name = "large",
                                             .code = calloc(1, SIZE),
                                             .code_size = SIZE};
    for (int i = 0; i < 70; i++)
        if (perfloom_jit_load(jit, &function, NULL))
            errx(1, "cannot load");
    free((void *)function.code);
    load(jit, "last", 1);
}

/* Built as a shared object, this file is an engine with its own copy of the library. */
__attribute__((visibility("default"))) void *engine_run(void *thread);
void *engine_run(void *thread)
{
    jit = open_handle();
    load_many(thread);
    perfloom_jit_close(jit);
    return NULL;
}

static void play_engines(void)
{
    void *(*other)(void *) = (void *(*)(void *))dlsym(dlopen(argument, RTLD_NOW), "engine_run");
    pthread_t thread;
    if (!other || pthread_create(&thread, NULL, other, (void *)1))
        errx(1, "cannot start the other engine");
    load_many(0);
    pthread_join(thread, NULL);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenarios[] = {
        {"one", play_one},         {"threads", play_threads}, {"fork", play_fork},
        {"exec", play_exec},       {"endless", play_endless}, {"full", play_until_full},
        {"engines", play_engines}, {"large", play_large},
    };
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    while (getchar() != EOF)
        continue;
    argument = count > 2 ? arguments[2] : "";
    jit = open_handle();
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (count > 1 && strcmp(arguments[1], scenarios[i].name) == 0)
            scenarios[i].play();
    perfloom_jit_close(jit);
    return 0;
}
