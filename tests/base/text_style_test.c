#include "base/text_style.h"
#include "support/check.h"

TEST(long_text_is_cut_in_the_middle)
{
    AUTO_OUTPUT struct output output = {0};
    assert_int_equal(output_fitted(&output, "abcdefghij", 7), 7);
    assert_string_equal(output_as_text(&output), "abc…hij");
    assert_int_equal(text_width("a計\x1b"), 1 + 2 + 4);
}

TEST(fitted_text_has_the_width_that_is_returned)
{
    static const char *const pieces[] = {"a",        "é",    "計",   "🔥",
                                         "\xcc\x81", "\x1b", "\xff", "\xc2\x9b"};
    u64 seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_OUTPUT struct output text = {0};
        AUTO_OUTPUT struct output fitted = {0};
        for (u64 count = random_below(&seed, 12); count > 0; count--)
            output_text(&text, pieces[random_below(&seed, COUNT_OF(pieces))]);
        size_t room = 1 + random_below(&seed, 20);
        size_t width = output_fitted(&fitted, output_as_text(&text), room);
        assert_true(width <= room);
        assert_int_equal(width, text_width(output_as_text(&fitted)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_text_is_cut_in_the_middle),
        cmocka_unit_test(fitted_text_has_the_width_that_is_returned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
