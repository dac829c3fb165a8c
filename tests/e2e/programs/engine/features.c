/* Scenes that run the same instructions every time, so that two traces can be compared. They are
 * short, since one of the two is single-stepped. Each checks its own results. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "../branches/subject.h"
#include "sequence.h"

enum { PAGE = 4096, TRAP_FLAG = 0x100 };

static volatile int handled;
static volatile greg_t seen_pc, seen_address, skipped;
static sigjmp_buf escape;
static char spare_stack[1 << 16] __attribute__((aligned(16)));

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    REQUIRE(sigaction(signal, &action, NULL) == 0);
}

static void note(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    handled++;
    seen_pc = registers[REG_RIP];
    seen_address = (greg_t)info->si_addr;
    registers[REG_RIP] += skipped;
    if (signal == SIGUSR2)
        raise(SIGUSR1);
}

static void note_and_escape(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    siglongjmp(escape, 1);
}

static void signals(void)
{
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    handle(SIGUSR1, note, 0);
    handle(SIGUSR2, note, SA_ONSTACK);
    raise(SIGUSR2);
    raise(SIGWINCH);
    REQUIRE(handled == 2);
    sigset_t blocked, none;
    sigfillset(&blocked);
    sigemptyset(&none);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    raise(SIGUSR1);
    REQUIRE(handled == 2 && sigsuspend(&none) == -1 && handled == 3);
    sigprocmask(SIG_SETMASK, &none, &blocked);
    REQUIRE(sigismember(&blocked, SIGTRAP));
}

/* Runs one instruction that raises a signal, which must show the address that `at` gives. */
#define PROVOKE(setup, instruction, length, at)                                                    \
    ({                                                                                             \
        greg_t address;                                                                            \
        skipped = (length);                                                                        \
        __asm__ volatile("lea " at "(%%rip), %0;" setup "; 1:" instruction "; 2:"                  \
                         : "=&b"(address)::"rax", "rcx", "rdx", "memory");                         \
        REQUIRE(seen_pc == address);                                                               \
        address;                                                                                   \
    })

static void faults(void)
{
    static const int all[] = {SIGSEGV, SIGILL, SIGFPE, SIGTRAP};
    for (int i = 0; i < 4; i++)
        handle(all[i], note, 0);
    PROVOKE("mov $8, %%eax", "mov (%%rax), %%eax", 2, "1f");
    REQUIRE(seen_address == 8);
    PROVOKE("mov $16, %%eax", "call *(%%rax)", 2, "1f");
    PROVOKE("movabs $0x4141414141414141, %%rax", "call *%%rax", 2, "1f");
    PROVOKE("", "movl $0, 1b(%%rip)", 10, "1f");
    REQUIRE(PROVOKE("", "ud2", 2, "1f") == seen_address);
    REQUIRE(PROVOKE("xor %%ecx, %%ecx", "div %%ecx", 2, "1f") == seen_address);
    PROVOKE("", "int3", 0, "2f");
    PROVOKE("", "int3", 0, "2f");
    handle(SIGSEGV, note_and_escape, 0);
    if (!sigsetjmp(escape, 1))
        ((void (*)(void))spare_stack)();
    REQUIRE(seen_pc == (greg_t)spare_stack && handled == 9);
}

static void count_step(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    if (handled == 4)
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void trap_flag(void)
{
    greg_t fourth;
    handle(SIGTRAP, count_step, 0);
    __asm__ volatile(
        "lea -128(%%rsp), %%rsp; pushf; orl $0x100, (%%rsp); popf; nop; jmp 2f; 2: nop;"
        "nop; 1: lea 128(%%rsp), %%rsp; lea 1b(%%rip), %0"
        : "=r"(fourth)::"memory");
    REQUIRE(handled == 4 && seen_pc == fourth);
}

static void rare_instructions(void)
{
    static const long table[] = {11, 22};
    long value, flags;
    REQUIRE(syscall(SYS_arch_prctl, 0x1001, table) == 0); /* sets the base of gs */
    __asm__ volatile("mov %%gs:8, %0" : "=r"(value));
    REQUIRE(value == 22);
    REQUIRE(syscall(SYS_arch_prctl, 0x1004, &value) == 0 && value == (long)table);
    __asm__ volatile("lea -128(%%rsp), %%rsp; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax;"
                     "push %%rax; lretq; 1: pushf; pop %0; lea 128(%%rsp), %%rsp"
                     : "=r"(flags)::"rax");
    REQUIRE(!(flags & TRAP_FLAG));
}

static void vdso(void)
{
    unsigned processor;
    REQUIRE(getcpu(&processor, NULL) == 0 && time(NULL) > 0);
}

static int in_thread(void *result)
{
    *(int *)result = collatz();
    return 0;
}

/* With no branch that depends on which thread is first. */
static void thread(void)
{
    static int result, running = 1;
    int flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    clone(in_thread, spare_stack + sizeof spare_stack, flags, &result, NULL, NULL, &running);
    long call = SYS_futex;
    __asm__ volatile("xor %%r10d, %%r10d; syscall"
                     : "+a"(call)
                     : "D"(&running), "S"(FUTEX_WAIT), "d"(1)
                     : "rcx", "r10", "r11", "memory");
    REQUIRE(result == 111);
}

static void nothing(void)
{
}

static char *const again[] = {"features", "nothing", NULL};

static void processes(void)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(collatz());
    REQUIRE(waitpid(pid, &status, 0) == pid && WEXITSTATUS(status) == 111);
    REQUIRE(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, again, NULL) == 0);
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
    execve("/proc/self/exe", again, NULL);
    REQUIRE(0);
}

/* A function that returns `count` after as many instructions, so that each version differs. */
static void write_counter(char *code, int count)
{
    memcpy(code, (char[]){'\x31', '\xc0'}, 2); /* xor eax, eax */
    for (int i = 1; i <= count; i++)
        memcpy(code + 2 * i, (char[]){'\xff', '\xc0'}, 2); /* inc eax */
    code[2 + 2 * count] = '\xc3';
}

static int call(const char *code)
{
    return ((int (*)(void))code)();
}

static char *map(void *place, int protection, int flags, int fd)
{
    char *memory = mmap(place, 2 * PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static void jit(void)
{
    int fd = memfd_create("jit", 0), both = PROT_READ | PROT_WRITE;
    REQUIRE(ftruncate(fd, 2 * PAGE) == 0);
    char *plain = map(NULL, both | PROT_EXEC, MAP_PRIVATE, -1);
    char *flipped = map(NULL, both, MAP_PRIVATE, -1), *written = map(NULL, both, MAP_SHARED, fd);
    const char *run = map(NULL, PROT_READ | PROT_EXEC, MAP_SHARED, fd);
    for (int round = 0; round < 6; round++) {
        int count = 2 + round % 3;
        write_counter(plain + PAGE - 3, count); /* across two pages */
        write_counter(written, count);
        map(flipped, both, MAP_PRIVATE | MAP_FIXED, -1);
        write_counter(flipped, count);
        mprotect(flipped, PAGE, PROT_READ | PROT_EXEC);
        REQUIRE(call(plain + PAGE - 3) == count && call(run) == count && call(flipped) == count);
    }
    /* movb $7, to the constant of the next; mov $1, %eax; ret */
    static const char patches_itself[] = "\xc6\x05\x01\0\0\0\x07\xb8\x01\0\0\0\xc3";
    memcpy(plain, patches_itself, sizeof patches_itself);
    REQUIRE(call(plain) == 7);
    handle(SIGSEGV, note_and_escape, 0);
    mprotect(plain, PAGE, both);
    if (!sigsetjmp(escape, 1))
        call(plain);
    REQUIRE(seen_pc == (greg_t)plain);
}

int patchable(void);
__asm__(".pushsection .text; .p2align 4; patchable: mov $1, %eax; ret; .skip 10; .popsection");

static void hot_patch(void)
{
    char *code = (char *)patchable, *page = code - (long)code % PAGE;
    REQUIRE(patchable() == 1);
    mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    write_counter(code, 3);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    REQUIRE(patchable() == 3);
}

static void sequence(void)
{
    static struct counters counters;
    for (int i = 0; i < 5; i++)
        sequence_increment(&counters);
    REQUIRE(counters.of[sched_getcpu()] == 5); /* it runs on one processor */
}

#ifdef __PIE__
/* Both land at one address. */
static void libraries(void)
{
    static const char *const paths[] = {"./first.so", "./second.so"};
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(paths[i], RTLD_LAZY);
        REQUIRE(library && ((int (*)(void))dlsym(library, "count"))() == 3 + 2 * i);
        dlclose(library);
    }
}
#endif

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"signals", signals},
        {"faults", faults},
        {"trap-flag", trap_flag},
        {"rare-instructions", rare_instructions},
        {"vdso", vdso},
        {"thread", thread},
        {"nothing", nothing},
        {"processes", processes},
        {"jit", jit},
        {"hot-patch", hot_patch},
        {"sequence", sequence},
#ifdef __PIE__
        {"libraries", libraries},
#endif
        {NULL, NULL},
    };
    return play_scene(scenes, argc, argv);
}
