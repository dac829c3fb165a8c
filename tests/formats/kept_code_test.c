#include "formats/kept_code.h"

#include "support/check.h"

enum { BASE = 0x10000 - 100, SIZE = 200, MOMENTS = 60, PID = 7, NOTHING = -1 };

/* Each byte at each moment, across the edge of a page. */
typedef int model[MOMENTS][SIZE];

static void fill(struct kept_code *code, model expected, u64 *seed)
{
    for (u64 moment = 0; moment < MOMENTS; moment++) {
        u64 start = random_below(seed, SIZE), size = 1 + random_below(seed, SIZE - start);
        bool clears = random_below(seed, 5) == 0;
        u8 bytes[SIZE];
        for (u64 i = 0; i < SIZE; i++) {
            bytes[i] = (u8)random_next(seed);
            int before = moment ? expected[moment - 1][i] : NOTHING,
                now = clears ? NOTHING : bytes[i];
            expected[moment][i] = i - start < size ? now : before;
        }
        assert_ok(clears ? kept_code_clear(code, PID, moment, BASE + start, BASE + start + size)
                         : kept_code_add(code, PID, moment, BASE + start,
                                         (struct bytes){bytes + start, size}));
    }
}

static void check_moment(const struct kept_code *code, model expected, u64 moment,
                         bool checks_validity)
{
    for (u64 i = 0; i < SIZE; i++) {
        struct kept_range range = kept_code_find(code, PID, moment, BASE + i);
        u64 from = checks_validity ? range.since : moment,
            until = checks_validity ? range.until : moment + 1;
        assert_true(range.size && range.since <= moment && moment < range.until);
        for (u64 other = from; other < MIN(until, MOMENTS); other++)
            assert_int_equal(range.data ? range.data[0] : NOTHING, expected[other][i]);
        u64 last = MIN(range.size, SIZE - i) - 1;
        assert_int_equal(range.data ? range.data[last] : NOTHING, expected[moment][i + last]);
    }
}

TEST(every_version_is_found_after_storing)
{
    static model expected;
    for (u64 seed = 1, round = 0; round < 10; round++) {
        SCOPED(kept_code_free) struct kept_code code = {0}, copy = {0};
        AUTO_OUTPUT struct output stored = {0};
        fill(&code, expected, &seed);
        assert_ok(kept_code_write(&code, &stored));
        assert_ok(kept_code_parse(&copy, output_content(&stored)));
        for (u64 moment = 0; moment < MOMENTS; moment++)
            check_moment(&copy, expected, moment, true);
        assert_null(kept_code_find(&copy, PID + 1, MOMENTS, BASE).data);
        stored.buffer.count--;
        assert_fails_with(kept_code_parse(&copy, output_content(&stored)), "kept code");
    }
}

TEST(pruning_keeps_what_is_still_seen)
{
    static model expected;
    for (u64 seed = 2, round = 0; round < 30; round++) {
        SCOPED(kept_code_free) struct kept_code code = {0};
        fill(&code, expected, &seed);
        u64 before = code.size, wanted = random_below(&seed, MOMENTS);
        kept_code_prune(&code, &(u64_vec){&wanted, 1, 1});
        assert_true(code.size < before);
        check_moment(&code, expected, wanted, false);
        check_moment(&code, expected, MOMENTS - 1, false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_is_found_after_storing),
        cmocka_unit_test(pruning_keeps_what_is_still_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
