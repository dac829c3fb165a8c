/* Wakes perfloom when a thread in a cache knocks. Perfloom sleeps on descriptors and the program
 * must not be given one, so a small thread of perfloom's waits on the futex and passes it on. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* All zeros is none. It must not move. */
struct doorbell {
    u32 *knock;
    int fd;
    bool is_closing;
    pthread_t thread;
};

/* `fd` is an eventfd, which it borrows. */
MUST_CHECK struct error *doorbell_open(struct doorbell *doorbell, u32 *knock, int fd);
void doorbell_close(struct doorbell *doorbell);

/* Wakes whoever sleeps on a word that processes share. */
void doorbell_wake(u32 *word);
