/* Two threads hand work to and fro through pipes. Prints the seconds that it took.
 * Usage: ping_pong HANDOVERS STEPS_BETWEEN */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct player {
    int from, to;
    long turns, steps;
};

static void *play(void *context)
{
    const struct player *player = context;
    unsigned long ball = 1;
    for (long turn = 0; turn < player->turns; turn++) {
        if (read(player->from, &ball, sizeof ball) != sizeof ball)
            exit(1);
        for (long step = 0; step < player->steps; step++)
            ball = (ball * 1103 + 12345) % 1000003;
        if (write(player->to, &ball, sizeof ball) != sizeof ball)
            exit(1);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    int there[2], back[2];
    unsigned long ball = 1;
    if (count != 3 || pipe(there) || pipe(back) || write(there[1], &ball, sizeof ball) < 0)
        return 1;
    long turns = strtol(arguments[1], NULL, 10) / 2, steps = strtol(arguments[2], NULL, 10);
    struct player first = {there[0], back[1], turns, steps};
    struct player second = {back[0], there[1], turns, steps};
    struct timespec start, end;
    pthread_t thread;
    clock_gettime(CLOCK_MONOTONIC, &start);
    pthread_create(&thread, NULL, play, &second);
    play(&first);
    pthread_join(thread, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n",
           (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
    return 0;
}
