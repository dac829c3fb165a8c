#include "base/crew.h"

#include "base/signals.h"

/* With the lock held. */
static void take_items(struct crew *crew)
{
    while (crew->taken < crew->count) {
        size_t index = crew->taken++;
        pthread_mutex_unlock(&crew->lock);
        crew->work(crew->context, index);
        pthread_mutex_lock(&crew->lock);
        if (++crew->finished == crew->count)
            pthread_cond_signal(&crew->is_done);
    }
}

static void *serve(void *context)
{
    struct crew *crew = context;
    pthread_mutex_lock(&crew->lock);
    for (take_items(crew); !crew->is_closing; take_items(crew))
        pthread_cond_wait(&crew->has_work, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void crew_run(struct crew *crew, size_t helpers, size_t count,
              void (*work)(void *context, size_t index), void *context)
{
    helpers = MIN(helpers, count ? count - 1 : 0);
    /* With fewer threads the work is done all the same. */
    while (crew->threads.count < helpers && !error_discard(vec_reserve(&crew->threads, 1)) &&
           thread_start_without_signals(crew->threads.items + crew->threads.count, NULL, serve,
                                        crew) == 0)
        crew->threads.count++;
    pthread_mutex_lock(&crew->lock);
    crew->work = work;
    crew->context = context;
    crew->count = count;
    crew->taken = crew->finished = 0;
    for (size_t i = 0; i < helpers; i++)
        pthread_cond_signal(&crew->has_work);
    take_items(crew);
    while (crew->finished < count)
        pthread_cond_wait(&crew->is_done, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

void crew_close(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->is_closing = true;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
    vec_for_each (thread, &crew->threads)
        pthread_join(*thread, NULL);
    vec_free(&crew->threads);
}
