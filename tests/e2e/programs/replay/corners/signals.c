/* Signals, their frames, and what they do to calls. */
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <ucontext.h>

#include "../cases.h"

static volatile uint64_t trail;

static greg_t *registers_of(void *context)
{
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static void note(int signal, siginfo_t *info, void *context)
{
    trail = trail * 131 + (uint64_t)(signal + info->si_code + registers_of(context)[REG_RIP]);
    caught++;
}

static void unblock_all(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

CASE(several_at_once)
{
    for (int signal = 1; signal < NSIG; signal++)
        if (signal != SIGKILL && signal != SIGSTOP && (signal < 32 || signal >= SIGRTMIN)) {
            handle(signal, note, signal % 2 ? SA_NODEFER : 0);
            block(signal);
            CHECK(sigqueue(getpid(), signal, (union sigval){signal}) == 0 && raise(signal) == 0);
        }
    unblock_all();
    printf("%ld %lx\n", caught, trail);
}

CASE(faults_that_are_only_sent)
{
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    for (int i = 0; i < 6; i++) {
        DIES_OF(signals[i], kill(getpid(), signals[i]));
        signal(signals[i], SIG_IGN);
        raise(signals[i]);
        handle(signals[i], note, 0);
        pid_t child = CHILD(kill(getppid(), signals[i]));
        while (caught == i)
            spins++;
        CHECK(status_of(child) == 0);
    }
    printf("%ld %lx\n", spins, trail);
}

CASE(a_fault_that_is_made_up)
{
    siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR, .si_addr = buffer};
    handle(SIGSEGV, note, 0);
    CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGSEGV, &info) == 0 && caught == 1);
}

CASE(blocked_and_ignored_faults)
{
    DIES_OF(SIGSEGV, handle(SIGSEGV, note, 0), block(SIGSEGV), *(volatile int *)spins = 0);
    DIES_OF(SIGSEGV, signal(SIGSEGV, SIG_IGN), ((void (*)(void))spins)());
    DIES_OF(SIGILL, block(SIGILL), __builtin_trap());
    DIES_OF(SIGTRAP, signal(SIGTRAP, SIG_IGN); __asm__ volatile("int3"));
    DIES_OF(SIGSEGV, __asm__ volatile("hlt"));
}

static void fault_again(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    *(volatile int *)spins = 0;
}

CASE(a_fault_in_its_handler)
{
    DIES_OF(SIGSEGV, handle(SIGSEGV, fault_again, 0), raise(SIGSEGV));
    DIES_OF(SIGSEGV, handle(SIGSEGV, fault_again, SA_NODEFER | SA_RESETHAND), raise(SIGSEGV));
}

CASE(branches_to_what_is_no_address)
{
    const long wild = 0x4141414141414141;
    DIES_OF(SIGSEGV, __asm__ volatile("movq $0, -8(%%rsp); call *%0" : : "r"(wild)));
    DIES_OF(SIGSEGV, __asm__ volatile("mov %0, -8(%%rsp); call *-8(%%rsp)" : : "r"(wild)));
    DIES_OF(SIGSEGV, __asm__ volatile("jmp *%0" : : "r"(wild)));
    DIES_OF(SIGSEGV, __asm__ volatile("push %0; ret" : : "r"(wild)));
}

static void leave(int signal, siginfo_t *info, void *context)
{
    (void)context;
    printf("%d %d\n", signal, info->si_code);
    _exit(0);
}

static void use_own_stack(void)
{
    CHECK(sigaltstack(&(stack_t){buffer, 0, sizeof buffer}, NULL) == 0);
}

static void signal_on_stack(void *stack)
{
    __asm__ volatile("mov %0, %%rsp; syscall; ud2"
                     :
                     : "r"(stack), "a"(SYS_kill), "D"(getpid()), "S"(SIGUSR1));
}

CASE(no_room_for_a_frame)
{
    char *pages = map_pages(2, MAP_PRIVATE);
    CHECK(mprotect(pages, PAGE, PROT_NONE) == 0);
    handle(SIGUSR1, note, 0);
    DIES_OF(SIGSEGV, signal_on_stack(NULL));
    for (int room = 200; room < PAGE; room += 600) /* part of it is written */
        SUCCEEDS(use_own_stack(), handle(SIGSEGV, leave, SA_ONSTACK),
                 handle(SIGILL, leave, SA_ONSTACK), signal_on_stack(pages + PAGE + room));
}

CASE(a_return_with_no_frame)
{
    SUCCEEDS(use_own_stack(), handle(SIGSEGV, leave, SA_ONSTACK);
             __asm__ volatile("xor %%esp, %%esp; syscall"
                              :
                              : "a"(SYS_rt_sigreturn)));
}

static void nest(int signal, siginfo_t *info, void *context)
{
    stack_t stack;
    note(signal, info, context);
    CHECK(sigaltstack(NULL, &stack) == 0);
    printf("%x %p\n", stack.ss_flags, (void *)&stack);
    if (caught < 4)
        raise(signal);
}

CASE(nested_on_another_stack)
{
    CHECK(sigaltstack(&(stack_t){buffer, INT32_MIN /* SS_AUTODISARM */, 1 << 18}, NULL) == 0);
    handle(SIGUSR1, nest, SA_ONSTACK | SA_NODEFER);
    raise(SIGUSR1);
}

static void meddle(int signal, siginfo_t *info, void *context)
{
    ucontext_t *saved = context;
    note(signal, info, context);
    registers_of(context)[REG_RAX] = registers_of(context)[REG_R11] = -512;
    registers_of(context)[REG_RCX] = 5;
    registers_of(context)[REG_RIP] += 2;
    saved->uc_mcontext.fpregs->_xmm[3].element[0] = (uint32_t)trail;
    sigaddset(&saved->uc_sigmask, SIGUSR2);
}

CASE(a_handler_changes_the_registers)
{
    long result, count, flags, vector;
    handle(SIGILL, meddle, 0);
    __asm__ volatile("pcmpeqb %%xmm3, %%xmm3; ud2; mov %%r11, %2; movd %%xmm3, %k3"
                     : "=a"(result), "=c"(count), "=d"(flags), "=S"(vector)
                     :
                     : "r11", "xmm3", "memory");
    CHECK(result == -512 && count == 5 && flags == -512 && vector == (uint32_t)trail);
    raise(SIGUSR2);
}

static volatile pid_t forked_in_handler = -1;

static void split(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    forked_in_handler = fork();
}

CASE(a_handler_forks)
{
    handle(SIGALRM, split, SA_RESETHAND);
    ualarm(5000, 0);
    while (forked_in_handler < 0)
        spins++;
    if (!forked_in_handler)
        _exit(printf("%ld\n", spins) < 0);
    CHECK(status_of(forked_in_handler) == 0);
}

static void mend_page(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    CHECK(mprotect((void *)((uintptr_t)info->si_addr & -PAGE), PAGE, READ_WRITE | PROT_EXEC) == 0);
}

CASE(the_same_instruction_faults_on_each_page)
{
    char *pages = mmap(NULL, 8L * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *to = pages;
    size_t size = 5L * PAGE;
    handle(SIGSEGV, mend_page, 0);
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0x90) : "memory");
    *(volatile uint64_t *)(pages + 6L * PAGE - 4) = 0xc390909090909090;
    memset(pages + 5L * PAGE, 0x90, PAGE);
    CHECK(mprotect(pages + 5L * PAGE, 2L * PAGE, PROT_READ) == 0);
    ((void (*)(void))pages)();
    printf("%ld %lx\n", caught, trail);
}

CASE(an_instruction_lies_across_a_fault)
{
    uint8_t *pages = (uint8_t *)map_pages(2, MAP_PRIVATE);
    memcpy(pages + PAGE - 3, (uint8_t[]){0x90, 0xb8, 7, 0, 0, 0, 0xc3}, 7);
    CHECK(mprotect(pages, PAGE, PROT_READ | PROT_EXEC) == 0);
    handle(SIGSEGV, mend_page, 0);
    CHECK(((int (*)(void))(pages + PAGE - 3))() == 7 && caught == 1);
}

static void count_steps(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    if (caught == 40)
        registers_of(context)[REG_EFL] &= ~0x100;
}

CASE(it_steps_itself)
{
    handle(SIGTRAP, count_steps, 0);
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf; rdtsc; mov %0, %%eax; syscall\n"
                     "mov $30, %%ecx; 1: loop 1b"
                     :
                     : "i"(SYS_getpid)
                     : "rax", "rcx", "rdx", "r11", "memory");
    while (caught < 40)
        continue;
    printf("%lx\n", trail);
}

static void *interrupt_twice(void *sleeper)
{
    pid_t tid = (pid_t)(intptr_t)sleeper;
    for (char byte; read(ends[0], &byte, 1) == 1;) {
        await_sleep(tid);
        tgkill(getpid(), tid, SIGUSR2);
        await_sleep(tid);
        tgkill(getpid(), tid, SIGUSR1);
    }
    return NULL;
}

#define IS_CUT(call) CHECK((tell(), FAILS(call, EINTR)))

CASE(an_ignored_signal_and_then_a_handled_one)
{
    struct timespec long_time = {99, 0}, left = {0};
    struct timeval limit = {99, 0};
    int idle[2], word = 0;
    sigset_t none;
    fd_set set;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, idle) == 0 && sigemptyset(&none) == 0);
    FD_ZERO(&set);
    FD_SET(*idle, &set);
    signal(SIGUSR2, SIG_IGN);
    handle(SIGUSR1, note, 0);
    start_thread(interrupt_twice, (void *)(intptr_t)gettid());
    IS_CUT(nanosleep(&long_time, &left));
    IS_CUT(poll(&(struct pollfd){*idle, POLLIN, 0}, 1, 99000));
    IS_CUT(select(*idle + 1, &set, NULL, NULL, &limit));
    IS_CUT(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &long_time));
    IS_CUT(recv(*idle, buffer, 9, 0));
    block(SIGUSR1);
    IS_CUT(ppoll(&(struct pollfd){*idle, POLLIN, 0}, 1, &long_time, &none));
    IS_CUT(pselect(*idle + 1, &set, NULL, NULL, &long_time, &none));
    IS_CUT(epoll_pwait(epoll_create1(0), (void *)buffer, 1, -1, &none));
    IS_CUT(sigsuspend(&none));
    CHECK(caught == 9 && left.tv_sec && limit.tv_sec < 99);
    printf("%ld %ld\n", left.tv_nsec, limit.tv_usec);
}

static void *stop_for_ever(void *unused)
{
    while (spins >= 0)
        spins += __builtin_ia32_rdtsc() != 0;
    return unused;
}

CASE(a_signal_to_the_process_wakes_the_main_thread)
{
    handle(SIGUSR1, note, 0);
    start_thread(stop_for_ever, NULL), start_thread(stop_for_ever, NULL);
    while (spins < 100)
        sched_yield();
    for (int i = 0; i < 3; i++) {
        pid_t child = CHILD(hear(), await_sleep(getppid()), kill(getppid(), SIGUSR1));
        tell();
        CHECK(FAILS(poll(NULL, 0, 10000), EINTR) && status_of(child) == 0);
    }
}

CASE(a_restart_of_nothing)
{
    handle(SIGUSR1, note, 0);
    CHECK(raise(SIGUSR1) == 0 && FAILS(syscall(SYS_restart_syscall), EINTR));
}

CASE(a_mask_for_one_call)
{
    sigset_t none, after;
    sigemptyset(&none);
    handle(SIGUSR1, note, 0), handle(SIGUSR2, note, 0);
    block(SIGUSR1), block(SIGUSR2), block(SIGTRAP), block(SIGCHLD);
    for (int i = 0; i < 3; i++) {
        raise(SIGUSR1), raise(SIGUSR2), raise(SIGCHLD);
        CHECK(FAILS(i == 0   ? sigsuspend(&none)
                    : i == 1 ? ppoll(NULL, 0, NULL, &none)
                             : epoll_pwait(epoll_create1(0), (void *)buffer, 1, -1, &none),
                    EINTR));
        CHECK(sigprocmask(SIG_BLOCK, NULL, &after) == 0 && sigismember(&after, SIGUSR1));
    }
    printf("%ld\n", caught);
}

CASE(a_mask_lets_an_ignored_signal_through)
{
    sigset_t none, after;
    sigemptyset(&none);
    block(SIGCHLD);
    raise(SIGCHLD);
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 2000000}, &none) == 0);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &after) == 0 && sigismember(&after, SIGCHLD));
}

CASE(signals_are_read_and_awaited)
{
    sigset_t set;
    siginfo_t info;
    timer_t timer;
    sigemptyset(&set), sigaddset(&set, SIGRTMIN), block(SIGRTMIN);
    keep_company();
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 900000}, {0, 900000}}, NULL) == 0);
    CHECK(read(signalfd(-1, &set, 0), buffer, 1000) > 0 && sigwaitinfo(&set, &info) == SIGRTMIN);
    show("read", buffer, 1000), show("awaited", &info, sizeof info);
}

CASE(timers_of_processor_time)
{
    handle(SIGPROF, note, 0), handle(SIGVTALRM, note, 0);
    struct itimerval often = {{0, 2000}, {0, 2000}};
    CHECK(setitimer(ITIMER_PROF, &often, NULL) == 0 &&
          setitimer(ITIMER_VIRTUAL, &often, NULL) == 0);
    start_thread(call_for_ever, NULL);
    while (caught < 10)
        trail++;
}

CASE(a_storm)
{
    handle(SIGALRM, note, SA_RESTART);
    ring_every(40);
    for (int i = 0; i < 300; i++)
        CHECK(close(dup2(0, 99)) == 0);
    ring_every(0);
    printf("%ld %lx\n", caught, trail);
}

CASE(a_loop_of_one_instruction)
{
    SUCCEEDS(handle(SIGALRM, leave, 0), ualarm(9000, 0); __asm__ volatile("1: jmp 1b"));
}

CASE(stopped_in_a_call)
{
    int status;
    pid_t child = CHILD(keep_company(), tell();
                        CHECK(poll(&(struct pollfd){ends[0], POLLPRI, 0}, 1, 150) == 0);
                        CHECK(raise(SIGSTOP) == 0));
    hear();
    for (int i = 0; i < 2; i++) {
        CHECK(i || kill(child, SIGSTOP) == 0);
        CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        CHECK(kill(child, SIGCONT) == 0);
    }
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status))
        kill(child, SIGCONT);
    CHECK(status == 0);
}

CASE(stopped_threads_stand_still)
{
    volatile long *count = (long *)map_pages(1, MAP_SHARED);
    int status;
    pid_t child = CHILD(start_thread(spin, NULL), start_thread(call_for_ever, NULL);
                        handle(SIGCONT, leave, 0), tell(); while (*count >= 0)++ * count);
    hear();
    CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
    long seen = *count;
    usleep(10000);
    CHECK(*count == seen && kill(child, SIGCONT) == 0 && status_of(child) == 0);
}

CASE(stop_and_continue_at_once)
{
    pid_t child = CHILD(spin(NULL));
    for (int i = 0; i < 50; i++)
        CHECK(kill(child, SIGSTOP) == 0 && kill(child, i % 9 ? SIGCONT : SIGTSTP) == 0);
    CHECK(kill(child, SIGTERM) == 0 && kill(child, SIGCONT) == 0 && status_of(child) == SIGTERM);
}

CASE(signals_from_calls)
{
    int fd = random_file(0), quiet[2];
    handle(SIGPIPE, note, 0), handle(SIGXFSZ, note, 0), handle(SIGIO, note, 0);
    CHECK(pipe(quiet) == 0 && close(quiet[0]) == 0);
    for (int i = 0; i < 3; i++)
        CHECK(FAILS(write(quiet[1], "x", 1), EPIPE));
    CHECK(fcntl(ends[0], F_SETOWN, getpid()) == 0 && fcntl(ends[0], F_SETFL, O_ASYNC) == 0);
    tell(), tell();
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, RLIM_INFINITY}) == 0);
    CHECK(FAILS(pwrite(fd, "x", 1, 1 << 20), EFBIG) && caught >= 5);
}

CASE(a_child_ends_while_its_parent_waits)
{
    handle(SIGCHLD, note, SA_RESTART | SA_NOCLDWAIT);
    CHILD(usleep(1000));
    CHECK(FAILS(wait(NULL), ECHILD));
    signal(SIGCHLD, SIG_IGN);
    CHILD(usleep(1000));
    CHECK(usleep(20000) == 0 && FAILS(wait(NULL), ECHILD));
}

static void *wait_to_be_cancelled(void *unused)
{
    tell();
    return sleep_for_ever(unused);
}

CASE(the_c_library_signals_threads)
{
    void *result;
    pthread_t thread = start_thread(wait_to_be_cancelled, NULL);
    hear();
    CHECK(setgid(getgid()) == 0 && pthread_cancel(thread) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

CASE(old_and_new_actions_share_memory)
{
    uint64_t action[4] = {(uintptr_t)SIG_IGN}, mask = 1 << (SIGUSR1 - 1);
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, action, action, 8) == 0 && !*action);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &mask, 8) == 0);
    CHECK(FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, 8, 8), EFAULT));
    CHECK(FAILS(syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, 7), EINVAL));
    CHECK(syscall(SYS_rt_sigpending, map_pages(1, MAP_PRIVATE) + PAGE - 4, 4) == 0);
}
