#include <unistd.h>

#include "base/clock.h"
#include "record/sample/chore.h"
#include "support/check.h"

static const struct chore_pace PACE = {
    .rest_per_cost = 30, .shortest_rest_ms = 4, .longest_rest_ms = 200};

static u64 rest_ms_after(struct chore *chore, u64 work_ms, unsigned sleep_ms)
{
    chore_begin(chore);
    usleep(sleep_ms * 1000);
    u64 end = clock_read(CLOCK_THREAD_CPUTIME_ID) + work_ms * NS_PER_MS;
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
    chore_end(chore, PACE);
    return (chore->due - chore->begun_at) / NS_PER_MS;
}

TEST(costly_work_is_rare_once_it_has_been_costly_twice)
{
    struct chore chore = {0};
    assert_int_equal(rest_ms_after(&chore, 10, 0), PACE.shortest_rest_ms);
    assert_int_equal(rest_ms_after(&chore, 10, 0), PACE.longest_rest_ms);
}

TEST(being_held_up_is_no_cost)
{
    struct chore chore = {0};
    rest_ms_after(&chore, 0, 10);
    assert_true(rest_ms_after(&chore, 0, 10) < PACE.longest_rest_ms);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(costly_work_is_rare_once_it_has_been_costly_twice),
        cmocka_unit_test(being_held_up_is_no_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
