#include "engine/cache/doorbell.h"

#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/signals.h"

enum { STACK_SIZE = 128 << 10, RECHECK_SECONDS = 1 };

void doorbell_wake(u32 *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

static void *pass_knocks_on(void *context)
{
    struct doorbell *doorbell = context;
    for (;;) {
        /* The program can overwrite the word, which must not keep this from ending. */
        syscall(SYS_futex, doorbell->knock, FUTEX_WAIT, 0, &(struct timespec){RECHECK_SECONDS, 0});
        bool has_knock = __atomic_exchange_n(doorbell->knock, 0, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&doorbell->is_closing, __ATOMIC_SEQ_CST))
            return NULL;
        if (has_knock)
            eventfd_write(doorbell->fd, 1);
    }
}

struct error *doorbell_open(struct doorbell *doorbell, u32 *knock, int fd)
{
    pthread_attr_t attributes;
    *doorbell = (struct doorbell){.fd = fd};
    doorbell->knock = knock;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure =
        thread_start_without_signals(&doorbell->thread, &attributes, pass_knocks_on, doorbell);
    pthread_attr_destroy(&attributes);
    if (failure)
        doorbell->knock = NULL;
    return failure ? error_system(failure, "cannot start a thread") : NULL;
}

void doorbell_close(struct doorbell *doorbell)
{
    if (!doorbell->knock)
        return;
    __atomic_store_n(&doorbell->is_closing, true, __ATOMIC_SEQ_CST);
    __atomic_store_n(doorbell->knock, 1, __ATOMIC_SEQ_CST);
    doorbell_wake(doorbell->knock);
    pthread_join(doorbell->thread, NULL);
    doorbell->knock = NULL;
}
