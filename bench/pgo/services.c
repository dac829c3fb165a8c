/* One piece of work, in the shapes that are hard to sample. Usage: services ROUNDS SHAPE, which is
 * "threads" (a short thread for each task), "faults" (fresh memory for each) or "server". */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TASK_SIZE = 60000, REQUEST_SIZE = 600, TABLE_BYTES = 16 << 20 };

static volatile unsigned result;

static void generate(unsigned *numbers, size_t count, unsigned state)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = (state = state * 1664525 + 1013904223) >> 12;
}

static void sort(unsigned *numbers, size_t count)
{
    while (count > 1) {
        unsigned pivot = numbers[count - 1];
        size_t low = 0;
        for (size_t i = 0; i < count; i++) {
            unsigned number = numbers[i];
            if (number < pivot || i == count - 1) {
                numbers[i] = numbers[low];
                numbers[low++] = number;
            }
        }
        sort(numbers, low - 1);
        numbers += low;
        count -= low;
    }
}

static unsigned digest(const unsigned *numbers, size_t count)
{
    unsigned hash = 0;
    for (size_t i = 0; i < count; i++)
        for (unsigned rest = numbers[i]; rest; rest /= 10)
            hash = hash * 31 + rest % 10;
    return hash;
}

static void work(unsigned *numbers, size_t count, unsigned seed)
{
    generate(numbers, count, seed);
    sort(numbers, count);
    result = digest(numbers, count);
}

static void *run_task(void *unused)
{
    static unsigned numbers[TASK_SIZE];
    work(numbers, TASK_SIZE, 1);
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_task, NULL) != 0)
        exit(1);
    pthread_join(thread, NULL);
}

static void fill_fresh_table(void)
{
    unsigned *table =
        mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        exit(1);
    generate(table, TABLE_BYTES / sizeof *table / 2, 1);
    work(table, TASK_SIZE, 2);
    munmap(table, TABLE_BYTES);
}

static void *serve(void *socket)
{
    unsigned numbers[REQUEST_SIZE], seed;
    while (read(*(int *)socket, &seed, sizeof seed) == sizeof seed) {
        work(numbers, REQUEST_SIZE, seed);
        if (write(*(int *)socket, numbers, sizeof *numbers) < 0)
            break;
    }
    return NULL;
}

static void send_requests(void)
{
    int ends[2];
    pthread_t server;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 ||
        pthread_create(&server, NULL, serve, &ends[1]) != 0)
        exit(1);
    for (unsigned seed = 0, reply; seed < 1000; seed++)
        if (write(ends[0], &seed, sizeof seed) < 0 || read(ends[0], &reply, sizeof reply) < 0)
            exit(1);
    close(ends[0]);
    pthread_join(server, NULL);
    close(ends[1]);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
        if (strcmp(argv[2], "threads") == 0)
            start_thread();
        else if (strcmp(argv[2], "faults") == 0)
            fill_fresh_table();
        else
            send_requests();
    }
    printf("%u\n", result);
    return 0;
}
