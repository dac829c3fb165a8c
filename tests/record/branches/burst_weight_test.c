#include "record/branches/burst_weight.h"
#include "support/check.h"

enum { BRANCHES = 8000 };

/* A loop that goes one of two ways in each lap. */
static double weight_of(u64 ns_per_branch, bool is_erratic)
{
    AUTO_FREE struct taken_branch *branches = calloc(BRANCHES, sizeof *branches);
    assert_non_null(branches);
    u64 seed = 1;
    for (size_t i = 0; i < BRANCHES; i++) {
        u64 way = is_erratic ? random_below(&seed, 2) : i % 2;
        branches[i] = (struct taken_branch){0x1010 + 0x10 * way, 0x1000, .instructions = 5};
    }
    return burst_weight(&(struct burst){
        .branches = branches, .count = BRANCHES, .cache_ns = ns_per_branch * BRANCHES});
}

TEST(slow_code_counts_for_less)
{
    assert_true(weight_of(40, false) < weight_of(10, false) / 3);
}

TEST(code_that_surprises_the_predictor_counts_for_less)
{
    assert_true(weight_of(10, true) < weight_of(10, false) / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_code_counts_for_less),
        cmocka_unit_test(code_that_surprises_the_predictor_counts_for_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
