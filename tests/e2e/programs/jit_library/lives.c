/* A JIT that starts profiling late, and whose function is recompiled in two pieces, patched,
 * deoptimized and freed. Each form of it runs for a while. */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include <perfloom/jit.h>

enum { BASELINE_AT = 0, HOT_AT = 64, COLD_AT = 128, CONSTANT_AT = 1 };

/* mov $CONSTANT, %eax; 1: dec %rdi; jnz 1b; ret */
static const unsigned char loop[] = {0xb8, 0x11, 0, 0, 0, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static const struct perfloom_jit_line lines[] = {{0, 1, 0, 0, "spin.toy"},
                                                 {5, 2, 0, 0, "spin.toy"}};

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void run(void *code)
{
    void (*function)(long);
    memcpy(&function, &code, sizeof code);
    for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 60000000;
         now(CLOCK_THREAD_CPUTIME_ID) < end;)
        function(1000000);
}

static struct perfloom_jit_function place(unsigned char *code, const char *tier)
{
    return (struct perfloom_jit_function){.struct_size = sizeof(struct perfloom_jit_function),
                                          .name = "spin",
                                          .code = memcpy(code, loop, sizeof loop),
                                          .code_size = sizeof loop,
                                          .lines = lines,
                                          .line_count = 2,
                                          .tier = tier};
}

int main(void)
{
    unsigned char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct perfloom_jit *jit;
    int failure = perfloom_jit_open_idle(&jit, NULL);
    struct perfloom_jit_function baseline = place(page + BASELINE_AT, "baseline");
    baseline.existed_since = now(CLOCK_MONOTONIC);
    run(page + BASELINE_AT);
    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_FROM_ENVIRONMENT, 0, NULL};
    failure |= perfloom_jit_start(jit, &options, NULL);
    failure |= perfloom_jit_load(jit, &baseline, NULL);

    struct perfloom_jit_function hot = place(page + HOT_AT, "opt"),
                                 cold = place(page + COLD_AT, "opt");
    uint64_t address = cold.piece_of = (uintptr_t)hot.code;
    failure |= perfloom_jit_load(jit, &hot, NULL);
    failure |= perfloom_jit_load(jit, &cold, NULL);
    run(page + HOT_AT);
    run(page + COLD_AT);
    page[HOT_AT + CONSTANT_AT] = 0x22;
    failure |= perfloom_jit_patch(jit, address + CONSTANT_AT, NULL, 1, NULL);
    run(page + HOT_AT);
    for (int i = 0; i < 2; i++)
        failure |= perfloom_jit_deoptimize(jit, address + 5, "not a \033number", NULL);
    failure |= perfloom_jit_unload(jit, address, COLD_AT - HOT_AT + sizeof loop, NULL);
    run(page + BASELINE_AT);
    perfloom_jit_close(jit);
    return failure;
}
