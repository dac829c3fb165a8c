/* Threads that compute, fill and drain a pipe and wait in epoll, under a timer's signals, and that
 * exit with 1 if anything differs from a native run. For each byte of its input it says how many of
 * the four have made progress since the last. */
#include <sys/epoll.h>

#include "channels.h"

enum { COMPUTING, WRITING, READING, WAITING, ROLES, BLOCK = 251 * 800 };

static volatile long progress[ROLES];
static struct channel channel;

static void on_alarm(int signal)
{
    if (signal != SIGALRM || collatz() != 111)
        _Exit(1);
}

static void play_once(long role)
{
    static unsigned char block[BLOCK], piece[30000];
    static size_t offset;
    static int epoll;
    if (role == COMPUTING) {
        REQUIRE(collatz() == 111);
    } else if (role == WRITING) {
        for (size_t i = 0; !progress[role] && i < BLOCK; i++)
            block[i] = byte_at(i);
        REQUIRE(write(channel.to, block, BLOCK) == BLOCK);
    } else if (role == READING) {
        long size = read(channel.from, piece, sizeof piece);
        REQUIRE(size > 0 && piece[0] == byte_at(offset));
        offset += size;
        usleep(500);
    } else {
        epoll = progress[role] ? epoll : epoll_create1(0);
        REQUIRE(epoll_wait(epoll, &(struct epoll_event){0}, 1, 3) == 0);
    }
}

static void *play(void *role)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask((long)role == COMPUTING ? SIG_UNBLOCK : SIG_BLOCK, &alarms, NULL);
    for (;; progress[(long)role]++)
        play_once((long)role);
    return NULL;
}

int main(void)
{
    sigset_t all;
    long seen[ROLES] = {0};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    signal(SIGALRM, on_alarm);
    channel = open_channel(PIPE);
    for (long role = 0; role < ROLES; role++)
        start_thread(play, (void *)role);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    while (read(0, &(char){0}, 1) == 1) {
        char moving = '0';
        for (int role = 0; role < ROLES; role++) {
            moving += progress[role] != seen[role];
            seen[role] = progress[role];
        }
        REQUIRE(write(1, &moving, 1) == 1);
    }
    _Exit(0);
}
