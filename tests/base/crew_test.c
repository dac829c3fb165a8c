#include "base/crew.h"

#include "support/check.h"

enum { MEMBERS = 3 };

struct job {
    pthread_barrier_t meeting;
    int done[MEMBERS];
};

/* It would wait for ever unless all three run at once. */
static void meet(void *context, size_t index)
{
    struct job *job = context;
    pthread_barrier_wait(&job->meeting);
    job->done[index]++;
}

TEST(items_run_side_by_side_and_each_once)
{
    struct crew crew = {0};
    struct job job = {0};
    pthread_barrier_init(&job.meeting, NULL, MEMBERS);
    for (int round = 1; round <= 100; round++) {
        crew_run(&crew, 8, MEMBERS, meet, &job);
        for (size_t i = 0; i < MEMBERS; i++)
            assert_int_equal(job.done[i], round);
    }
    assert_int_equal(crew.threads.count, MEMBERS - 1);
    crew_close(&crew);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(items_run_side_by_side_and_each_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
