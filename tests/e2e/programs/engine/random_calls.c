/* random_calls SEED: blocking, partial and failing calls on each kind of channel and on files, with
 * signals. What it prints depends on the seed alone. */
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "channels.h"

enum { SIZE = 600000, STEPS = 60, MESSAGE_SIZE = 1000 };

static unsigned char sent[SIZE], got[SIZE];
static unsigned short seed[3];
static volatile sig_atomic_t pipe_signals, is_answered;

struct peer {
    struct channel channel;
    size_t size, piece;
    pthread_t caller;
};

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static void on_signal(int signal)
{
    pipe_signals += signal == SIGPIPE;
}

static void tell(const char *what, long result)
{
    printf(" %s=%ld", what, result < 0 ? -errno : result);
}

static void *read_all(void *context)
{
    struct peer *peer = context;
    size_t total = 0;
    for (long size; (size = read(peer->channel.from, got + total,
                                 peer->piece < SIZE - total ? peer->piece : SIZE - total)) > 0;
         total += size)
        continue;
    return (void *)(memcmp(got, sent, total) ? SIZE + 1 : total);
}

static void *write_and_close(void *context)
{
    struct peer *peer = context;
    for (size_t done = 0, size; done < peer->size; done += size) {
        size = peer->size - done < peer->piece ? peer->size - done : peer->piece;
        REQUIRE(write(peer->channel.to, sent + done, size) == (long)size);
        usleep(100);
    }
    shutdown(peer->channel.to, SHUT_WR);
    return NULL;
}

static void *read_once_and_close(void *context)
{
    struct peer *peer = context;
    REQUIRE(read(peer->channel.from, got, 1) == 1);
    close(peer->channel.from);
    peer->channel.from = -1;
    return NULL;
}

static void *interrupt_until_answered(void *context)
{
    struct peer *peer = context;
    for (size_t i = 0; !is_answered; i++) {
        pthread_kill(peer->caller, SIGUSR1);
        if (peer->piece % 2 && i == 3)
            REQUIRE(write(peer->channel.to, "", 1) == 1);
        usleep(300);
    }
    return NULL;
}

static long send_somehow(int fd, enum channel_kind kind, size_t size)
{
    size_t cut = below(size);
    struct iovec pieces[] = {{sent, cut}, {sent + cut, size - cut}};
    switch (below(kind == PIPE ? 2 : 4)) {
    case 0:
        return write(fd, sent, size);
    case 1:
        return writev(fd, pieces, 2);
    case 2:
        return send(fd, sent, size, 0);
    default:
        return sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
    }
}

static long receive_all(int fd, size_t size)
{
    size_t cut = below(size);
    struct iovec pieces[] = {{got, cut}, {got + cut, size - cut}};
    long result =
        below(2) ? recv(fd, got, size, MSG_WAITALL)
                 : recvmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_WAITALL);
    REQUIRE(result < 0 || memcmp(got, sent, result) == 0);
    return result;
}

static void long_send(struct peer *peer, enum channel_kind kind)
{
    void *received;
    pthread_t other = start_thread(read_all, peer);
    tell("sent", send_somehow(peer->channel.to, kind, peer->size));
    close(peer->channel.to);
    peer->channel.to = -1;
    pthread_join(other, &received);
    tell("received", (long)received);
}

static void long_receive(struct peer *peer)
{
    size_t more = below(2) * below(SIZE - peer->size + 1);
    pthread_t other = start_thread(write_and_close, peer);
    tell("received", receive_all(peer->channel.from, peer->size + more));
    pthread_join(other, NULL);
}

static void peer_leaves(struct peer *peer, enum channel_kind kind)
{
    pthread_t other = start_thread(read_once_and_close, peer);
    long size = send_somehow(peer->channel.to, kind, SIZE);
    pthread_join(other, NULL);
    tell("short", size > 0 && size < SIZE);
    tell("signals", pipe_signals);
    tell("then", write(peer->channel.to, sent, 1));
}

static void interrupted_read(struct peer *peer)
{
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = peer->piece % 2 ? SA_RESTART : 0};
    sigaction(SIGUSR1, &action, NULL);
    is_answered = 0;
    pthread_t other = start_thread(interrupt_until_answered, peer);
    tell("read", read(peer->channel.from, got, 9));
    is_answered = 1;
    pthread_join(other, NULL);
}

static void few_messages(const struct peer *peer, enum channel_kind kind)
{
    size_t count = 1 + below(4);
    for (size_t i = 0; i < count; i++)
        tell("sent", send_somehow(peer->channel.to, kind, 1 + below(MESSAGE_SIZE)));
    for (size_t i = 0; i < count; i++)
        tell("received", receive_all(peer->channel.from, 1 + below(2 * MESSAGE_SIZE)));
}

static void failures(const struct peer *peer, enum channel_kind kind)
{
    if (kind != PIPE) {
        limit_time(peer->channel.from, SO_RCVTIMEO, 2000);
        tell("timed", receive_all(peer->channel.from, 5));
    }
    fcntl(peer->channel.from, F_SETFL, O_NONBLOCK);
    tell("empty", read(peer->channel.from, got, 1));
    tell("closed", write(-1, sent, 1));
    tell("unmapped", write(peer->channel.to, (void *)(16 + below(16)), 1));
}

static void files(const struct peer *peer)
{
    int from = memfd_create("from", 0), to = memfd_create("to", 0);
    tell("written", write(from, sent, peer->size));
    tell("copied", below(2) ? sendfile(to, from, &(off_t){0}, below(SIZE))
                            : copy_file_range(from, &(off_t){0}, to, NULL, below(SIZE), 0));
    tell("read", pread(to, got, SIZE, (off_t)below(SIZE / 4)));
    close(from);
    close(to);
}

static void take_step(void)
{
    enum channel_kind kind = below(CHANNEL_KINDS);
    struct peer peer = {open_channel(kind), 1 + below(SIZE), 20000 + below(40000), pthread_self()};
    size_t action = below(7);
    pipe_signals = 0;
    printf("kind %d action %zu:", kind, action);
    if (action == 0)
        interrupted_read(&peer);
    else if (action == 1)
        failures(&peer, kind);
    else if (action == 2)
        files(&peer);
    else if (kind > TCP)
        few_messages(&peer, kind);
    else if (action == 3 && kind != TCP)
        peer_leaves(&peer, kind);
    else if (action <= 5 && kind != PIPE)
        long_receive(&peer);
    else
        long_send(&peer, kind);
    printf(" signals=%d\n", pipe_signals);
    close(peer.channel.from);
    close(peer.channel.to);
}

int main(int argc, char **argv)
{
    seed[1] = (unsigned short)strtoul(argv[argc - 1], NULL, 10);
    for (size_t i = 0; i < SIZE; i++)
        sent[i] = byte_at(i);
    signal(SIGPIPE, on_signal);
    alarm(100);
    start_pestering(500);
    for (int i = 0; i < STEPS; i++) {
        for (size_t work = below(400); work > 0; work--)
            REQUIRE(collatz() == 111);
        take_step();
    }
}
