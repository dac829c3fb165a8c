/* Odd instructions, filters, and programs that trace. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <x86intrin.h>

#include "../cases.h"

static long filter_call(int number, unsigned verdict, unsigned otherwise, int flags)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    long result =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){4, filter});
    CHECK(result >= 0);
    return result;
}

static void forbid(int number, unsigned verdict)
{
    filter_call(number, verdict, SECCOMP_RET_ALLOW, 0);
}

CASE(a_filter_makes_up_errors)
{
    forbid(SYS_uname, SECCOMP_RET_ERRNO | 0), forbid(SYS_pause, SECCOMP_RET_ERRNO | EINTR);
    forbid(SYS_execve, SECCOMP_RET_ERRNO | EPERM), forbid(SYS_getppid, SECCOMP_RET_TRACE);
    forbid(SYS_munmap, SECCOMP_RET_ERRNO | 0);
    char *page = map_pages(1, MAP_PRIVATE);
    CHECK(syscall(SYS_uname, buffer) == 0 && !*buffer && FAILS(pause(), EINTR));
    CHECK(FAILS(execl(own_path, "x", NULL), EPERM) && FAILS(syscall(SYS_getppid), ENOSYS));
    SUCCEEDS(printf("%d\n", getpid()));
    forbid(SYS_clone, SECCOMP_RET_ERRNO | EAGAIN);
    CHECK(FAILS(fork(), EAGAIN) && munmap(page, PAGE) == 0);
    *(volatile char *)page = 1;
}

/* The rest of a write to a socket is made with sendto. */
CASE(a_filter_forbids_the_rest_of_a_transfer)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){8 * PAGE}, sizeof(int)) == 0);
    pid_t child = CHILD(close(pair[0]), hear(), await_sleep(getppid()), kill(getppid(), SIGWINCH),
                        await_sleep(getppid());
                        CHECK(recv(pair[1], buffer, sizeof buffer, MSG_WAITALL) == sizeof buffer));
    forbid(SYS_sendto, SECCOMP_RET_KILL_PROCESS);
    tell();
    CHECK(write(pair[0], buffer, sizeof buffer) == sizeof buffer && status_of(child) == 0);
    struct timeval limit = {0, 20000};
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0);
    /* Its time limit ends this one, so there is no rest to warn of. */
    CHECK((size_t)writev(pair[0], &(struct iovec){buffer, sizeof buffer}, 1) < sizeof buffer);
}

static void answer_call(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(info->si_call_addr == (void *)registers[REG_RIP]);
    caught = registers[REG_RSI];
    registers[REG_RAX] = signal + info->si_syscall;
}

CASE(a_filter_traps)
{
    handle(SIGSYS, answer_call, 0);
    keep_company();
    const int numbers[] = {SYS_read, SYS_mmap, SYS_brk, SYS_munmap, SYS_getpid, SYS_clone, 999};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        forbid(numbers[i], SECCOMP_RET_TRAP);
        CHECK(syscall(numbers[i], ends[0], buffer, 9, 0, 0, 0) == SIGSYS + numbers[i]);
        CHECK(caught == (long)buffer);
    }
}

static void *be_killed_alone(void *unused)
{
    forbid(SYS_getppid, SECCOMP_RET_KILL_THREAD);
    getppid();
    abort();
    return unused;
}

CASE(a_filter_kills)
{
    pthread_join(start_thread(be_killed_alone, NULL), NULL);
    DIES_OF(SIGSYS, keep_company(), forbid(SYS_getppid, SECCOMP_RET_KILL_PROCESS), getppid());
    DIES_OF(SIGSYS, forbid(SYS_exit_group, SECCOMP_RET_KILL_THREAD));
    DIES_OF(SIGSYS, block(SIGSYS), forbid(SYS_getppid, SECCOMP_RET_TRAP), getppid());
    DIES_OF(SIGSYS, filter_call(-1, 0, SECCOMP_RET_KILL_PROCESS, 0));
}

CASE(a_filter_for_all_threads)
{
    start_thread(call_for_ever, NULL);
    filter_call(SYS_getppid, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_TSYNC);
    usleep(3000);
    SUCCEEDS(become("nothing"));
}

CASE(a_filter_forbids_files_in_memory)
{
    forbid(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS), forbid(SYS_futex, SECCOMP_RET_ERRNO | 1);
    SUCCEEDS(become("nothing"));
}

CASE(the_strict_filter)
{
    DIES_OF(SIGKILL, prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), puts("strict"), getppid());
    SUCCEEDS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), syscall(SYS_exit, 0));
}

static void *supervise(void *listener)
{
    struct seccomp_notif notice = {0};
    CHECK(ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) == 0);
    CHECK(ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_SEND,
                &(struct seccomp_notif_resp){.id = notice.id, .val = notice.data.nr}) == 0);
    return NULL;
}

CASE(a_filter_asks_another_thread)
{
    int listener = (int)filter_call(SYS_getppid, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW,
                                    SECCOMP_FILTER_FLAG_NEW_LISTENER);
    start_thread(supervise, &listener);
    CHECK(getppid() == SYS_getppid);
}

static volatile char selector;

static void dispatch(int signal, siginfo_t *info, void *context)
{
    selector = 0;
    answer_call(signal, info, context);
}

CASE(calls_are_dispatched)
{
    handle(SIGSYS, dispatch, 0);
    NEEDS(prctl(59, 1, 0, 0, &selector) == 0);
    for (int i = 0; i < 3; i++) {
        selector = 1;
        CHECK(syscall(i ? SYS_getppid : SYS_munmap, buffer, PAGE) > SIGSYS && !selector);
    }
    SUCCEEDS(printf("%d\n", *buffer));
}

CASE(high_bits_of_a_number)
{
    CHECK(syscall(1L << 32 | SYS_getrandom, buffer, 9, 0) == 9);
    CHECK(syscall(SYS_write, 1L << 32 | STDOUT_FILENO, "high\n", 5) == 5);
    printf("%ld\n", syscall(1L << 30 | SYS_getpid));
    show("random", buffer, 9);
}

static long call_as_32_bit(long number, long first, long second, long third)
{
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(first), "c"(second), "d"(third)
                     : "r8", "r9", "r10", "r11", "memory");
    return number;
}

CASE(calls_with_32_bit_numbers)
{
    enum { EXIT = 1, WRITE = 4, GETPID = 20, UNAME = 122 };
    char *low = strcpy(map_pages(1, MAP_PRIVATE | MAP_32BIT), "low\n"); /* NOLINT: it fits */
    NEEDS(status_of(CHILD(call_as_32_bit(GETPID, 0, 0, 0))) == 0);
    CHECK(call_as_32_bit(WRITE, STDOUT_FILENO, (long)low, 4) == 4);
    CHECK(call_as_32_bit(UNAME, (long)low, 0, 0) == 0 && puts(low) >= 0);
    CHECK(status_of(CHILD(call_as_32_bit(EXIT, 3, 0, 0))) == 3 << 8);
}

CASE(the_legacy_page_of_calls)
{
    time_t (*const legacy_time)(time_t *) = (time_t(*)(time_t *))0xffffffffff600400;
    time_t now;
    int status = status_of(CHILD(CHECK(legacy_time(&now) == now), printf("%ld\n", now)));
    CHECK(status == 0 || status == SIGSEGV);
}

CASE(bases_of_segments)
{
    unsigned long base, words[2] = {__rdtsc(), 5}, value;
    unsigned a, b, c, d;
    CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 && !base);
    __cpuid_count(7, 0, a, b, c, d);
    NEEDS((b & bit_FSGSBASE) && status_of(CHILD(__asm__ volatile("rdgsbase %rax"))) == 0);
    signal(SIGTRAP, SIG_IGN);
    __asm__ volatile("wrgsbase %1; mov %%gs:0, %0" : "=r"(value) : "r"(words) : "memory");
    CHECK(value == *words);
    __asm__ volatile("rdfsbase %0; wrfsbase %2; mov %%fs:8, %1; wrfsbase %0"
                     : "=&r"(base), "=&r"(value)
                     : "r"(words)
                     : "memory");
    CHECK(value == 5 && signal(SIGTRAP, SIG_DFL) == SIG_IGN);
}

static void skip_two_bytes(int signal, siginfo_t *info, void *context)
{
    count_signal(signal, info, context);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

CASE(instructions_that_are_turned_off)
{
    unsigned a, b, c, d;
    handle(SIGSEGV, skip_two_bytes, 0);
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    __asm__ volatile("rdtsc" : "=a"(a), "=d"(d));
    CHECK(caught == 1 && prctl(PR_SET_TSC, PR_TSC_ENABLE) == 0 && printf("%llu\n", __rdtsc()) > 0);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) == 0) {
        __cpuid(0, a, b, c, d);
        CHECK(caught == 2);
    }
}

static void leave_with_code(int signal, siginfo_t *info, void *context)
{
    (void)context;
    _exit(printf("%d %d %p\n", signal, info->si_code, info->si_addr) < 0);
}

CASE(arithmetic_that_traps)
{
    volatile double zero = 0;
    volatile long double long_zero = 0;
    handle(SIGFPE, leave_with_code, 0), handle(SIGBUS, leave_with_code, 0);
    SUCCEEDS(feenableexcept(FE_DIVBYZERO), zero = 1 / zero, abort());
    SUCCEEDS(feenableexcept(FE_DIVBYZERO), long_zero = 1 / long_zero, abort());
    fesetround(FE_UPWARD);
    SUCCEEDS(printf("%a\n", 1 / (zero + 3)));
}

CASE(the_red_zone_and_flags_survive)
{
    long lost;
    handle(SIGALRM, count_signal, SA_RESTART);
    ring_every(2000);
    __asm__ volatile("sub $128, %%rsp; xor %0, %0; 1: mov $-128, %%rdx\n"
                     "2: mov %%rdx, (%%rsp,%%rdx); add $8, %%rdx; jnz 2b\n"
                     "mov %2, %%eax; stc; syscall; cmc; adc $0, %0; mov $-128, %%rdx\n"
                     "3: mov (%%rsp,%%rdx), %%rax; xor %%rdx, %%rax; or %%rax, %0\n"
                     "add $8, %%rdx; jnz 3b; cmpq $10, %1; jb 1b; add $128, %%rsp"
                     : "=&b"(lost)
                     : "m"(caught), "i"(SYS_getppid)
                     : "rax", "rcx", "rdx", "r11", "cc", "memory");
    CHECK(!lost);
}

CASE(strings_backwards_among_signals)
{
    handle(SIGALRM, count_signal, SA_RESTART);
    ring_every(1500);
    while (caught < 12) {
        char *to = buffer + sizeof buffer - 1, *from = to - 1;
        size_t size = sizeof buffer - 1;
        __asm__ volatile("std; rep movsb; cld" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        size = sizeof buffer - 1;
        __asm__ volatile("repne scasb" : "+D"(to), "+c"(size) : "a"(255) : "cc", "memory");
        *buffer = (char)caught;
        spins += (long)size;
    }
    printf("%ld\n", spins);
}

CASE(a_pinned_thread_is_told_its_processor)
{
    cpu_set_t allowed;
    unsigned ids[2], count = 0, unused;
    NEEDS(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) > 1);
    for (int processor = 0; count < 2; processor++) {
        cpu_set_t one = {0};
        CPU_SET(processor, &one);
        if (!CPU_ISSET(processor, &allowed))
            continue;
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
        for (int i = 0; i < 50; i++) {
            unsigned id;
            __asm__ volatile("cpuid" : "=a"(unused), "=b"(id) : "a"(1) : "rcx", "rdx");
            CHECK(!i || id == ids[count]);
            ids[count] = id;
        }
        count++;
    }
    CHECK(ids[0] != ids[1]);
}

CASE(the_counter_is_read_often)
{
    unsigned long long sum = 0;
    start_thread(spin, NULL);
    for (int i = 0; i < 3000; i++)
        sum = sum * 3 + __rdtsc();
    printf("%llx\n", sum);
}

static ucontext_t contexts[2];

static void bounce(void)
{
    for (;; spins++)
        swapcontext(contexts + 1, contexts);
}

CASE(coroutines)
{
    getcontext(contexts + 1);
    contexts[1].uc_stack = (stack_t){buffer, 0, sizeof buffer};
    makecontext(contexts + 1, bounce, 0);
    while (spins < 100)
        swapcontext(contexts, contexts + 1);
}

/* Those that it traces cannot be recorded too. */

CASE(tracing_a_child_that_asks_for_it)
{
    int status;
    pid_t child =
        CHILD(CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0), raise(SIGSTOP), _exit((int)caught));
    CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    CHECK(ptrace(PTRACE_POKEDATA, child, &caught, 9) == 0);
    CHECK(ptrace(PTRACE_GETREGS, child, 0, buffer) == 0 && ptrace(PTRACE_CONT, child, 0, 0) == 0);
    CHECK(status_of(child) == 9 << 8);
    show("registers", buffer, 999);
}

CASE(tracing_a_child_that_runs_and_sleeps)
{
    for (int i = 0; i < 2; i++) {
        pid_t child = CHILD(keep_company(), tell(), i ? spin(NULL) : sleep_for_ever(NULL));
        hear();
        NEEDS(ptrace(PTRACE_ATTACH, child, 0, 0) == 0 || kill(child, SIGKILL));
        CHECK(WIFSTOPPED(status_of(child)) && ptrace(PTRACE_PEEKDATA, child, ends, 0) != -1);
        CHECK(kill(child, SIGKILL) == 0 && status_of(child) == SIGKILL);
    }
}
