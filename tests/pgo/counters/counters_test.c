#include "pgo/counters/counters.h"

#include "support/check.h"

enum { SPAN = 60 };

TEST(stretches_equal_counting_each_offset)
{
    SCOPED(coverage_free) struct coverage coverage = {0};
    u64 seed = 1;
    for (int round = 0; round < 2000; round++) {
        u64 expected[SPAN] = {0}, actual[SPAN] = {0}; /* the count plus one where covered */
        for (u64 left = random_below(&seed, 12); left; left--) {
            code_offset start = (code_offset)random_below(&seed, SPAN);
            struct stretch range = {start,
                                    start + 1 + (code_offset)random_below(&seed, SPAN - start),
                                    random_below(&seed, 3)};
            assert_ok(coverage_add(&coverage, range));
            for (code_offset at = range.start; at < range.end; at++)
                expected[at] = MAX(expected[at], 1) + range.count;
        }
        assert_ok(coverage_finish(&coverage));
        vec_for_each (stretch, &coverage.stretches)
            for (code_offset at = stretch->start; at < stretch->end; at++)
                actual[at] += stretch->count + 1;
        assert_memory_equal(actual, expected, sizeof expected);
    }
}

TEST(sorting_adds_up_equal_counters)
{
    AUTO_VEC counter_vec counters = {0};
    u64 seed = 2, expected[3][2][9][9] = {0};
    for (int i = 0; i < 20000; i++) {
        struct counter counter = {(u32)random_below(&seed, 3), random_below(&seed, 2),
                                  (u32)random_below(&seed, 9), (u32)random_below(&seed, 9), (u64)i};
        expected[counter.context][counter.is_branch][counter.from][counter.to] += counter.count;
        assert_ok(vec_push(&counters, counter));
    }
    assert_ok(counters_sort(&counters, 3));
    assert_int_equal(counters.count, sizeof expected / sizeof(u64));
    for (size_t i = 0; i < counters.count; i++)
        assert_int_equal(counters.items[i].count, expected[i / 162][i / 81 % 2][i / 9 % 9][i % 9]);
}

static void assert_shortened(const char *stack, i64 limit, i64 depth, const char *expected)
{
    AUTO_VEC u32_vec labels = {0};
    for (; *stack; stack++)
        assert_ok(vec_push(&labels, (u32)*stack));
    labels_shorten(&labels, limit, depth);
    char actual[32] = "";
    for (size_t i = 0; i < labels.count; i++)
        actual[i] = (char)labels.items[i];
    assert_string_equal(actual, expected);
}

TEST(recursion_is_folded_shortest_cycles_first)
{
    assert_shortened("", -1, -1, "");
    assert_shortened("mfffg", -1, -1, "mfg");
    assert_shortened("mfgfgfh", -1, -1, "mfgfh");
    assert_shortened("mffgfggxyzxyz", -1, -1, "mfgxyz");
    assert_shortened("mffgfggxyzxyz", 2, -1, "mfgxyzxyz");
    assert_shortened("mffg", 0, -1, "mffg");
    assert_shortened("mffg", -1, 2, "fg");
    assert_shortened("mffg", -1, 0, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stretches_equal_counting_each_offset),
        cmocka_unit_test(sorting_adds_up_equal_counters),
        cmocka_unit_test(recursion_is_folded_shortest_cycles_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
