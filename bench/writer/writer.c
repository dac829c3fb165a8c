/* Usage: writer-bench library|write names|full THREADS COUNT
 * Describes COUNT functions of 256 bytes in a jitdump in the current folder, and prints the
 * nanoseconds that each took, opening and closing included. "write" is the usual way: each record
 * is put together in memory and written with one system call, under a mutex if there are several.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <perfloom/jit.h>

enum { CODE_SIZE = 256, LINE_COUNT = 8, UNWIND_SIZE = 76, MAX_THREADS = 64 };

static const char name[] = "module.some_function", file[] = "/src/module.ext";
static const unsigned char code[CODE_SIZE];

struct job {
    struct perfloom_jit *jit;
    int fd;
    pthread_mutex_t mutex;
    bool is_full;
    long count; /* for each thread */
};

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void *use_library(void *argument)
{
    static const struct perfloom_jit_step steps[] = {
        {1, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 16},
        {1, PERFLOOM_JIT_SAVED_AT, PERFLOOM_JIT_X86_64_RBP, -16},
        {4, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RBP, 16},
    };
    const struct job *job = argument;
    struct perfloom_jit_line lines[LINE_COUNT];
    for (uint32_t i = 0; i < LINE_COUNT; i++)
        lines[i] = (struct perfloom_jit_line){.offset = 32 * i, .line = i + 1, .file = file};
    for (long i = 1; i <= job->count; i++) {
        struct perfloom_jit_function function = {
            .struct_size = sizeof function,
            .name = name,
            .code = code,
            .code_size = CODE_SIZE,
            .address = (uint64_t)i * 512,
            .lines = lines,
            .line_count = job->is_full ? LINE_COUNT : 0,
            .steps = steps,
            .step_count = job->is_full ? 3 : 0,
            .room_after = 256,
        };
        struct perfloom_error error;
        if (perfloom_jit_load(job->jit, &function, &error))
            errx(1, "%s", error.message);
    }
    return NULL;
}

/* The peer is spared the encoding of lines and unwind data: it only writes as many bytes. */
static void write_record(int fd, uint64_t type, size_t size, uint64_t time, uint64_t address)
{
    unsigned char record[1024];
    const uint64_t fields[] = {
        type | (uint64_t)size << 32, time, 0, address, address, CODE_SIZE, 0};
    memcpy(record, fields, sizeof fields);
    memcpy(record + sizeof fields, name, sizeof name);
    memcpy(record + sizeof fields + sizeof name, code, CODE_SIZE);
    if (write(fd, record, size) != (ssize_t)size)
        err(1, "cannot write");
}

static void *use_write(void *argument)
{
    struct job *job = argument;
    for (long i = 1; i <= job->count; i++) {
        uint64_t time = now(), address = (uint64_t)i * 512;
        if (job->is_full) {
            pthread_mutex_lock(&job->mutex);
            write_record(job->fd, 2, 32 + (LINE_COUNT + 1) * (16 + sizeof file), time, address);
            write_record(job->fd, 4, 40 + UNWIND_SIZE, time, address);
        }
        write_record(job->fd, 0, 56 + sizeof name + CODE_SIZE, time, address);
        if (job->is_full)
            pthread_mutex_unlock(&job->mutex);
    }
    return NULL;
}

static void run_threads(void *(*body)(void *), struct job *job, long count)
{
    pthread_t threads[MAX_THREADS];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, body, job))
            errx(1, "cannot start a thread");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
    long threads = count == 5 ? strtol(arguments[3], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS)
        errx(2, "usage: writer-bench library|write names|full THREADS COUNT");
    struct job job = {
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .is_full = strcmp(arguments[2], "full") == 0,
        .count = strtol(arguments[4], NULL, 10) / threads,
    };
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    uint64_t start = now();
    if (strcmp(arguments[1], "library") == 0) {
        struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_DUMP, 0, "."};
        struct perfloom_error error;
        if (perfloom_jit_open(&options, &job.jit, &error))
            errx(1, "%s", error.message);
        run_threads(use_library, &job, threads);
        perfloom_jit_close(job.jit);
    } else {
        job.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
        run_threads(use_write, &job, threads);
        close(job.fd);
    }
    printf("%.1f\n", (double)(now() - start) / (double)(job.count * threads));
    return unlink(path);
}
