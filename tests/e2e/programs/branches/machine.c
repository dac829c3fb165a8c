/* Signals, faults and unusual code: machine SCENE */
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <ucontext.h>
#include <unistd.h>

#include "subject.h"

extern const char __executable_start[], etext[], faulting_load[], after_faulting_load[];

static char alternate_stack[1 << 16];
static volatile long handled, sent, is_looping;

static void handle(int signal, void (*handler)(int, siginfo_t *, void *))
{
    stack_t stack = {.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack};
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    REQUIRE(sigaltstack(&stack, NULL) == 0 && sigaction(signal, &action, NULL) == 0);
}

static greg_t *interrupted_address(void *context)
{
    return &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

static SEPARATE void work_in_handler(int signal, siginfo_t *info, void *context)
{
    const char *address = (const char *)*interrupted_address(context), *here = (char *)&address;
    /* A new thread may send a signal while this one is still in libc. */
    REQUIRE(!is_looping || (address >= __executable_start && address < etext));
    REQUIRE(here > alternate_stack && here < alternate_stack + sizeof alternate_stack);
    REQUIRE(signal == SIGRTMIN && info->si_value.sival_int == handled);
    /* A timer that displaces the sender sees only the long ones. */
    for (int i = 0; i < (handled % 100 ? 100 : 20000); i++)
        REQUIRE(collatz() == 111);
    handled++;
}

enum { SIGNAL_COUNT = 1500 };

static void *send_signals(void *receiver)
{
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        REQUIRE(pthread_sigqueue(*(pthread_t *)receiver, SIGRTMIN, (union sigval){i}) == 0);
        usleep(20);
    }
    return NULL;
}

/* Real-time signals queue, so each must arrive once, in order. */
static void signals(void)
{
    handle(SIGRTMIN, work_in_handler);
    pthread_t self = pthread_self(), sender;
    REQUIRE(pthread_create(&sender, NULL, send_signals, &self) == 0);
    is_looping = 1;
    while (handled < SIGNAL_COUNT)
        REQUIRE(collatz() == 111);
    pthread_join(sender, NULL);
    REQUIRE(handled == SIGNAL_COUNT);
}

static void skip_load(int signal, siginfo_t *info, void *context)
{
    REQUIRE(signal == SIGSEGV && info->si_addr == (void *)8);
    REQUIRE(*interrupted_address(context) == (greg_t)faulting_load);
    *interrupted_address(context) = (greg_t)after_faulting_load;
    handled++;
}

static SEPARATE void work_and_fault(void)
{
    for (int i = 0; i < 40; i++)
        REQUIRE(collatz() == 111);
    __asm__ volatile("faulting_load: movq 8, %%rax\nafter_faulting_load:" ::: "rax", "memory");
    REQUIRE(handled == ++sent);
}

static void faults(void)
{
    handle(SIGSEGV, skip_load);
    repeat_for(0.15, work_and_fault);
}

/* One counter for each CPU, which only a restartable sequence makes safe. */
static long counters[4096], additions;

static SEPARATE void work_in_sequence(void)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    REQUIRE(collatz() == 111);
    __asm__ volatile(".pushsection __rseq_cs, \"aw\"\n"
                     ".balign 32\n"
                     "3: .long 0, 0\n"
                     ".quad 1f, 2f - 1f, 4f\n"
                     ".popsection\n"
                     "jmp 4f\n"
                     ".long 0x53053053\n"
                     "4: leaq 3b(%%rip), %%rax\n"
                     "movq %%rax, %[sequence]\n"
                     "1: movl %[cpu], %%eax\n"
                     "movq (%[counters], %%rax, 8), %%rdx\n"
                     "movl $100, %%ecx\n"
                     "5: loop 5b\n"
                     "incq %%rdx\n"
                     "movq %%rdx, (%[counters], %%rax, 8)\n"
                     "2:\n"
                     : [sequence] "=m"(area->rseq_cs)
                     : [cpu] "m"(area->cpu_id), [counters] "r"(counters)
                     : "rax", "rcx", "rdx", "memory", "cc");
    __atomic_add_fetch(&additions, 1, __ATOMIC_RELAXED);
}

static void *count(void *unused)
{
    repeat_for(0.06, work_in_sequence);
    return unused;
}

static void sequences(void)
{
    if (!__rseq_size)
        exit(77);
    pthread_t made[4];
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&made[i], NULL, count, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(made[i], NULL);
    for (size_t cpu = 0; cpu < sizeof counters / sizeof *counters; cpu++)
        additions -= counters[cpu];
    REQUIRE(additions == 0);
}

static SEPARATE void work_beside_table(void)
{
    REQUIRE(collatz() == 111);
}

/* It has the shape of a sequence's descriptor, but `never` follows no signature. */
static const struct {
    _Alignas(32) long zero;
    void (*step)(void);
    long size;
    void (*never)(void);
} table = {0, work_beside_table, 8, faults};

static SEPARATE void call_through_table(void)
{
    __typeof__(table) *volatile entry = &table;
    entry->step();
}

static void look_alike(void)
{
    repeat_for(0.1, call_through_table);
    REQUIRE(sent == 0);
}

/* The sums stay in the upper halves of registers from branch to branch. */
static SEPARATE __attribute__((target("avx2"))) void work_on_vectors(void)
{
    static const volatile __m256i step = {1, 2, 3, 4};
    __m256i sum = {0};
    for (int i = 0; i < 1000; i++)
        sum = _mm256_add_epi64(sum, step);
    REQUIRE(sum[0] == 1000 && sum[1] == 2000 && sum[2] == 3000 && sum[3] == 4000);
}

static void vectors(void)
{
    if (!__builtin_cpu_supports("avx2"))
        exit(77);
    repeat_for(0.15, work_on_vectors);
}

static unsigned char *code, *alias;
static uint32_t constant;

/* A loop that adds a new constant each time. */
static void write_loop(unsigned char *place)
{
    static const unsigned char loop[] = {
        0x31, 0xc0,          /* xor eax, eax */
        0x05, 0,    0, 0, 0, /* add eax, CONSTANT */
        0xff, 0xcf,          /* dec edi */
        0x75, 0xf7,          /* jnz to the add */
        0xc3,                /* ret */
    };
    constant++;
    memcpy(place, loop, sizeof loop);
    memcpy(place + 3, &constant, sizeof constant);
}

static SEPARATE void work_in_loop(void)
{
    for (int i = 0; i < 50; i++)
        REQUIRE(((uint32_t(*)(int))code)(20) == 20 * constant);
}

/* It makes no system call. */
static void rewrite_and_run(void)
{
    write_loop(alias);
    work_in_loop();
}

static void jit(void)
{
    alias = code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(code != MAP_FAILED);
    repeat_for(0.2, rewrite_and_run);
}

/* The code's own mapping is neither writable nor shared. */
static void jit_by_alias(void)
{
    int fd = memfd_create("code", 0);
    REQUIRE(ftruncate(fd, 4096) == 0);
    alias = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0);
    code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    repeat_for(0.2, rewrite_and_run);
}

static void patch(void)
{
    if (!code)
        code = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(code, 4096, PROT_READ | PROT_WRITE) == 0);
    write_loop(code);
    REQUIRE(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
}

static void patch_and_run(void)
{
    patch();
    for (int i = 0; i < 40; i++)
        work_in_loop();
}

static void patch_alone(void)
{
    repeat_for(0.1, patch_and_run);
}

static _Atomic enum { TO_PATCH, TO_RUN, TO_END } turn;

static void *patch_in_turns(void *unused)
{
    for (double end = thread_seconds() + 0.2; thread_seconds() < end;) {
        patch();
        for (turn = TO_RUN; turn == TO_RUN;)
            __builtin_ia32_pause();
    }
    turn = TO_END;
    return unused;
}

/* The thread that runs the code makes no system call. */
static void patch_by_thread(void)
{
    pthread_t patcher;
    REQUIRE(pthread_create(&patcher, NULL, patch_in_turns, NULL) == 0);
    while (turn != TO_END) {
        if (turn == TO_RUN) {
            work_in_loop();
            turn = TO_PATCH;
        }
        __builtin_ia32_pause();
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"signals", signals},
        {"faults", faults},
        {"rseq", sequences},
        {"avx", vectors},
        {"jit", jit},
        {"jit-by-alias", jit_by_alias},
        {"patch-alone", patch_alone},
        {"patch-by-thread", patch_by_thread},
        {"rseq-look-alike", look_alike},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
