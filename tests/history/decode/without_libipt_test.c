/* A build without libipt. This copy of the file takes the place of the library's. */
#undef PERFLOOM_HAVE_LIBIPT
#include "history/decode/packets.c" /* NOLINT(bugprone-suspicious-include) */

#include "history/decode/history.h"
#include "support/check.h"

TEST(opening_a_history_says_what_is_missing)
{
    struct history *history = NULL;
    assert_fails_with(history_open("perf.data", NULL, NULL, &history), "built without libipt");
    assert_fails_with(history_open_process(&(struct history_process){0}, NULL, &history),
                      "built without libipt");
    assert_null(history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(opening_a_history_says_what_is_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
