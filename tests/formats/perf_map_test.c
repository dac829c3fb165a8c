#include "formats/perf_map.h"

#include "base/output.h"
#include "support/check.h"

static void check_map(const char *text, const char *expected, const char *warning)
{
    SCOPED(warnings_free) struct warnings warnings = {0};
    SCOPED(perf_map_free) struct perf_map map;
    assert_ok(perf_map_parse("m", (struct bytes){(const u8 *)text, strlen(text)}, &warnings, &map));
    AUTO_OUTPUT struct output listing = {0};
    vec_for_each (entry, &map.entries)
        output_printf(&listing, "%" PRIx64 "+%" PRIx64 "=%s|", entry->address, entry->size,
                      entry->name);
    output_text(&listing, map.lacks_last_newline ? "cut" : "");
    assert_string_equal(output_as_text(&listing), expected);
    assert_int_equal(warnings.seen.strings.count, warning != NULL);
    if (warning)
        assert_string_equal(interner_text(&warnings.seen, 0), warning);
}

TEST(reads_what_real_producers_write)
{
    check_map("", "", NULL);
    check_map("7f00 1A JS:~f a.js:1:2\n", "7f00+1a=JS:~f a.js:1:2|", NULL);
    check_map("0x0000ff 0X10 int A.b(int, long)\r\n\n", "ff+10=int A.b(int, long)|", NULL);
    check_map("10 1 f\n10\t2  g\n20 0 empty\n", "10+1=f|10+2=g|", NULL);
    check_map("\xef\xbb\xbf"
              "10 1 f\t\n",
              "10+1=f|", NULL);
    check_map("10 1 last", "10+1=last|cut", NULL);
}

TEST(counts_bad_lines)
{
    check_map("10 1 f\nzz 1 g\n10 1\n10000000000000000 1 h\nffffffffffffffff 2 i\n20 1x j\n30",
              "10+1=f|",
              "m:2: expected \"START SIZE name\" with hexadecimal numbers; lines skipped: 6");
    check_map("10 1 f\r20 1 g\r", "",
              "m: its lines end with a carriage return alone; convert it with "
              "\"tr '\\r' '\\n'\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_real_producers_write),
        cmocka_unit_test(counts_bad_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
