#include <glob.h>

#include "base/cursor.h"
#include "base/escape.h"
#include "base/file.h"
#include "support/check.h"

static void assert_file_holds(const char *path, const char *expected)
{
    AUTO_FREE char *text = NULL;
    assert_ok(file_read_text(&text, "%s", path));
    assert_string_equal(text, expected);
}

TEST(a_file_is_replaced_only_when_finished)
{
    struct output output;
    assert_ok(output_to_file("result", &output));
    output_text(&output, "old");
    assert_ok(output_finish(&output));
    output_close(&output);

    assert_ok(output_to_file("result", &output));
    output_repeat(&output, 'x', 1000000);
    assert_file_holds("result", "old");
    output_close(&output);
    assert_file_holds("result", "old");
    glob_t leftovers;
    assert_int_equal(glob(".perfloom*", 0, NULL, &leftovers), GLOB_NOMATCH);
}

TEST(a_full_disk_is_reported)
{
    AUTO_OUTPUT struct output output = {0};
    assert_ok(output_to_file("/dev/full", &output));
    output_printf(&output, "%d", 1);
    assert_fails_with(output_finish(&output), "cannot write /dev/full: No space left");
}

TEST(hostile_text_stays_text)
{
    const char *name = "é\x1b[2J;\"</\xff\xc2\x9b\n";
    AUTO_OUTPUT struct output plain = {0}, json = {0};
    output_escaped(&plain, name, ";");
    assert_string_equal(output_as_text(&plain), "é\\x1b[2J\\x3b\"</\\xff\\xc2\\x9b\\x0a");
    assert_int_equal(escaped_width("é\n"), 5);
    output_json_string(&json, name);
    assert_string_equal(output_as_text(&json), "\"é\\u001b[2J;\\\"\\u003c/\\\\xff\\u009b\\u000a\"");
}

TEST(numbers_read_back_and_a_short_read_sticks)
{
    AUTO_OUTPUT struct output output = {0};
    output_uleb(&output, UINT64_MAX);
    output_write(&output, "\x80\x7f", 2);
    output_u16(&output, 7);
    struct cursor cursor = cursor_over(output_content(&output), 0x100);
    assert_int_equal(cursor_uleb(&cursor), UINT64_MAX);
    assert_int_equal(cursor_sleb(&cursor), -128);
    assert_ok(cursor_check(&cursor, "the list"));
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_fails_with(cursor_check(&cursor, "the list"), "at offset 0x10c: the list is cut");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_replaced_only_when_finished),
        cmocka_unit_test(a_full_disk_is_reported),
        cmocka_unit_test(hostile_text_stays_text),
        cmocka_unit_test(numbers_read_back_and_a_short_read_sticks),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
