/* Programs whose outcome depends on the turns of their threads. The first argument names one. */
#include <poll.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <ucontext.h>

#include "common.h"

enum { THREADS = 3 };

static volatile uint64_t trail, balance;
static int ends[2];
static pthread_t threads[THREADS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void mix(uint64_t value)
{
    trail = trail * 1000003 + value;
}

static void note_signal(int signal, siginfo_t *info, void *context)
{
    mix((uint64_t)(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] + signal + info->si_code));
}

static void act(unsigned choice, unsigned amount)
{
    char bytes[256] = "";
    struct timespec now;
    char *page;
    pid_t child;
    switch (choice) {
    case 0:
        for (unsigned i = 0; i < amount * 4000; i++)
            mix(i);
        break;
    case 1:
        mix((uint64_t)(getrandom(bytes, amount, 0) + write(ends[1], bytes, amount)));
        break;
    case 2:
        mix((uint64_t)poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1));
        mix((uint64_t)read(ends[0], bytes, amount) + (uint8_t)bytes[0]);
        break;
    case 3:
        clock_gettime(CLOCK_REALTIME, &now);
        mix((uint64_t)now.tv_nsec + __builtin_ia32_rdtsc());
        break;
    case 4:
        pthread_mutex_lock(&lock);
        mix((uint64_t)usleep(amount));
        pthread_mutex_unlock(&lock);
        break;
    case 5:
        mix((uint64_t)kill(getpid(), SIGUSR1));
        break;
    case 6:
        page = map_pages(amount + 1, MAP_PRIVATE);
        mix((uintptr_t)page + (uint64_t)stat(".", (struct stat *)page) + (uint8_t)page[8]);
        munmap(page, (amount + 1L) * PAGE);
        break;
    case 7:
        if (amount < 32 && !(child = fork()))
            _exit((int)(trail % 100));
        mix(amount < 32 ? (uint64_t)status_of(child) : (uint64_t)sched_yield());
        break;
    default:
        dprintf(STDOUT_FILENO, "%d %lx\n", gettid(), trail);
    }
}

static void *act_at_random(void *seed)
{
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int i = 0; i < 60; i++)
        act((unsigned)rand_r(&state) % 9, (unsigned)rand_r(&state) % 256);
    return NULL;
}

static int run_at_random(unsigned long seed)
{
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    handle(SIGUSR1, note_signal, seed % 2 ? SA_RESTART : 0);
    handle(SIGALRM, note_signal, SA_RESTART);
    ring_every(7000);
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(act_at_random, (void *)(seed * THREADS + i));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return printf("%lx\n", trail) < 0;
}

/* It lacks a lock, for the two instructions between its load and its store. */
static void *deposit(void *unused)
{
    for (int i = 0; i < 20; i++) {
        uint64_t seen = balance;
        __asm__("" : "+r"(seen)); /* or gcc 16 makes one instruction of them */
        balance = seen + 1;
    }
    return unused;
}

/* The first deposits are long over before a second thread can start. */
static int race(void)
{
    balance = 0; /* or a page fault would widen the gap */
    for (int round = 0; round < 4; round++) {
        pthread_t other = start_thread(deposit, NULL);
        deposit(NULL);
        pthread_join(other, NULL);
    }
    printf("%lu\n", balance);
    return balance != 160;
}

__attribute__((noinline)) static void ping(void)
{
    balance++;
}

__attribute__((noinline)) static void pong(void)
{
    balance++;
}

static void *answer(void *unused)
{
    for (uint64_t i = 1; i < 6; i += 2, pong())
        while (balance != i)
            sched_yield();
    return unused;
}

static int rally(void)
{
    pthread_t other = start_thread(answer, NULL);
    for (uint64_t i = 0; i < 6; i += 2, ping())
        while (balance != i)
            sched_yield();
    return pthread_join(other, NULL);
}

static void *count_input(void *unused)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;)
        dprintf(STDOUT_FILENO, "%c %lx\n", byte, trail);
    exit(unused != NULL);
}

/* Answers each byte of its input, while it fills memory with random bytes and reads the clock. */
static int serve(size_t megabytes)
{
    size_t size = megabytes << 20;
    char *memory = memset(map_pages(size / PAGE, MAP_PRIVATE), 1, size);
    start_thread(count_input, NULL);
    for (size_t i = 0;; i = (i + 257L * PAGE) % size) {
        mix((uint8_t)memory[i] + (uint64_t)sched_getcpu());
        CHECK(getrandom(memory + i, PAGE, 0) == PAGE);
        act(3, 0);
        usleep(200);
    }
}

/* Reads `count` blocks that cannot be compressed, and says so after each. */
static int gulp(unsigned long count)
{
    static char block[32 << 10];
    for (unsigned long i = 0; i < count; i++) {
        CHECK(getrandom(block, sizeof block, 0) == sizeof block);
        dprintf(STDOUT_FILENO, "%lu %d\n", i, block[i % sizeof block]);
    }
    return 0;
}

/* Waits for another program to change a file that it has mapped. */
static int watch(void)
{
    volatile char *mapped = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("outside", O_RDONLY), 0);
    dprintf(STDOUT_FILENO, "mapped\n");
    while (*mapped == 'a')
        usleep(1000);
    return 0;
}

/* Sleeps in a read, with a file mapped that another program may write to. */
static int share(void)
{
    CHECK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, open("outside", O_RDWR), 0) != MAP_FAILED);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    return read(STDIN_FILENO, &(char){0}, 1) < 0;
}

static void *receive(void *unused)
{
    char first[4] = "", second[16] = "";
    struct iovec parts[] = {{first, 3}, {second, 15}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2, .msg_flags = -1};
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    CHECK(recvmsg(STDIN_FILENO, &message, 0) > 0 && message.msg_iov == parts && !message.msg_flags);
    printf("%s|%s\n", first, second);
    return unused;
}

int main(int count, char **arguments)
{
    unsigned long number = count > 2 ? strtoul(arguments[2], NULL, 10) : 1;
    const char *name = count > 1 ? arguments[1] : "";
    if (strcmp(name, "random") == 0)
        return run_at_random(number);
    if (strcmp(name, "race") == 0)
        return race();
    if (strcmp(name, "rally") == 0)
        return rally();
    if (strcmp(name, "share") == 0)
        return share();
    if (strcmp(name, "relay") == 0)
        return pthread_join(start_thread(receive, NULL), NULL);
    if (strcmp(name, "serve") == 0)
        return serve(number);
    return strcmp(name, "gulp") == 0 ? gulp(number) : watch();
}
