#include "formats/script_parser.h"

#include "base/output.h"
#include "formats/script_event.h"
#include "support/check.h"

static struct script_sample sample;

/* In memory of exactly the promised size, so that a sanitizer sees any read beyond it. */
static struct script_parser parser_over(const void *text, size_t size, char **copy)
{
    *copy = malloc(size + SCRIPT_PADDING);
    assert_non_null(*copy);
    memset(*copy, 'a', size + SCRIPT_PADDING);
    memcpy(*copy, text, size);
    return (struct script_parser){.next = *copy, .end = *copy + size, .plain_end = *copy};
}

static enum script_item parse(const char *text)
{
    AUTO_FREE char *copy = NULL;
    struct script_parser parser = parser_over(text, strlen(text), &copy);
    return script_parser_next(&parser, &sample);
}

TEST(reads_columns_counts_and_stacks)
{
    assert_int_equal(parse("# comment\r\n7\r\n   4005d0 0x1/0xff/P/-/-/3  0xA/0xb \r\n"),
                     SCRIPT_SAMPLE);
    assert_true(sample.weight == 7 && sample.ip == 0x4005d0 && !sample.has_columns);
    assert_true(sample.branch_count == 2 && sample.branches[0].to == 0xff);
    assert_true(sample.branches[1].from == 10 && sample.branches[1].to == 11);

    assert_int_equal(parse("cc1 12/13 [001] 5.5: 900 cycles:u: \n\t  40 main+0x1 (/a b)\n\t  50\n"
                           " 0x1(/a b)/0x2(/c)/P/-/-/0\n"),
                     SCRIPT_SAMPLE);
    assert_true(sample.id_count == 1 && sample.ids[0] == 12);
    assert_true(sample.frame_count == 2 && sample.frames[0] == 0x40 && sample.frames[1] == 0x50);
    assert_true(sample.branch_count == 1 && sample.branches[0].to == 2);

    assert_int_equal(parse("dd 12 5.5: 1 cycles: 40 add (/a) 0x1 (/a b)/0x2 (/c)/P/-/-/0/COND/-  "
                           "0x3 ([unknown])/0x4 (/c)/P/-/-/0/RET/- \n"),
                     SCRIPT_SAMPLE);
    assert_true(sample.ip == 0x40 && sample.branch_count == 2 && sample.branches[1].to == 4);

    assert_int_equal(parse("dd 12 5.5: 900 cpu-clock:  4005d0 add (/bin/dd)\n"), SCRIPT_SAMPLE);
    assert_true(sample.has_ip && sample.ip == 0x4005d0 && !sample.branch_count);
    assert_int_equal(parse(" 0x1/0x2/P 0x3/4/P 0x5/0x6/P\n"), SCRIPT_DAMAGED_SAMPLE);
    assert_int_equal(sample.branch_count, 1);
    assert_int_equal(parse("12 \t\n\t  40\n 0x1/0x2/P\n"), SCRIPT_SAMPLE);
    assert_true(sample.weight == 12 && sample.frame_count == 1 && sample.ip == 0x40);
    assert_int_equal(parse(" 0x1/0x2/P/-/-/0/COND/SPEC_WRONG_PATH  "
                           "0x3/0x4/P/-/-/0/RET/NON_SPEC_CORRECT_PATH \r\n"),
                     SCRIPT_SAMPLE);
    assert_true(sample.branch_count == 1 && sample.branches[0].from == 3);
    assert_int_equal(parse("Warning:\n"), SCRIPT_UNKNOWN_LINE);
    assert_int_equal(parse("\n \n12\n"), SCRIPT_END);
}

static u64 random_address(u64 *seed)
{
    return random_next(seed) >> random_below(seed, 64);
}

TEST(reads_back_records_of_any_width_up_to_the_damage)
{
    static const char *const flags[] = {"/P/-/-/0 ", "/M/-/-/1234/COND/-  ", " ", "/\t"};
    static const char *const damage[] = {
        "0x/0x1/P",  "0x1/0x/P",  "0x1g/0x1/P", "0x1/0x1:/P",
        "0x1/1x1/P", "0x1`/0x2/", "0x1",        "0x12345678123456789/0x1/P"};
    u64 seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_OUTPUT struct output line = {0};
        struct branch_record expected[300];
        size_t count = 1 + random_below(&seed, round % 10 ? 33 : COUNT_OF(expected));
        for (size_t i = 0; i < count; i++) {
            expected[i] = (struct branch_record){random_address(&seed), random_address(&seed)};
            output_printf(&line, "0x%" PRIx64 "/0x%" PRIx64 "%s", expected[i].from, expected[i].to,
                          flags[random_below(&seed, round % 2 ? 2 : COUNT_OF(flags))]);
        }
        if (round % 3 == 0)
            output_printf(&line, "%s 0x1/0x2/P", damage[random_below(&seed, COUNT_OF(damage))]);
        output_char(&line, '\n');
        assert_int_equal(parse(output_as_text(&line)),
                         round % 3 ? SCRIPT_SAMPLE : SCRIPT_DAMAGED_SAMPLE);
        assert_int_equal(sample.branch_count, count);
        assert_memory_equal(sample.branches, expected, count * sizeof *expected);
    }
}

TEST(any_text_is_read_to_its_end)
{
    static const char *const pieces[] = {"0x", "/",  "\n", "\t", " ", "4005d0", "12",   "(",
                                         ")",  "\r", ":",  "#",  "P", "\xff",   "/0x1/"};
    u64 seed = 2;
    for (int round = 0; round < 20000; round++) {
        AUTO_OUTPUT struct output text = {0};
        for (u64 left = random_below(&seed, 40); left; left--)
            output_text(&text, pieces[random_below(&seed, COUNT_OF(pieces))]);
        output_char(&text, '\n');
        u64 line_count = 0;
        vec_for_each (byte, &text.buffer)
            line_count += *byte == '\n';
        AUTO_FREE char *copy = NULL;
        struct script_parser parser = parser_over(text.buffer.items, text.buffer.count, &copy);
        assert_in_range(script_whole_samples(copy, text.buffer.count), 1, text.buffer.count);
        while (script_parser_next(&parser, &sample) != SCRIPT_END)
            assert_true(parser.next <= parser.end);
        assert_int_equal(parser.line_count, line_count);
    }
}

TEST(reads_events)
{
    const char line[] = "F 0 PERF_RECORD_MMAP2 7/8: [0x1000(0x2000) @ 0 <0aff>]: r-xp /a]: b";
    struct script_event event = script_event_parse(script_event_find(line, line + sizeof line));
    assert_int_equal(event.kind, SCRIPT_EVENT_MMAP);
    assert_true(event.mmap.pid == 7 && event.mmap.size == 0x2000 && event.mmap.protection);
    assert_true(event.mmap.build_id.size == 2 && event.mmap.build_id.bytes[1] == 0xff);
    assert_string_equal(event.mmap.path, "/a]: b");

    event = script_event_parse("PERF_RECORD_COMM exec: a:b:5/6");
    assert_true(event.kind == SCRIPT_EVENT_COMM && event.comm.is_exec && event.comm.pid == 5);
    event = script_event_parse("PERF_RECORD_FORK(3:4):(1:2)");
    assert_true(event.kind == SCRIPT_EVENT_FORK && event.task.tid == 4 &&
                event.task.parent_pid == 1);
    assert_int_equal(script_event_parse("PERF_RECORD_MMAP 1/1: [0x1").kind, SCRIPT_EVENT_DAMAGED);
    assert_int_equal(script_event_parse("PERF_RECORD_EXIT(3:4):(1:2)").kind, SCRIPT_EVENT_OTHER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_columns_counts_and_stacks),
        cmocka_unit_test(reads_back_records_of_any_width_up_to_the_damage),
        cmocka_unit_test(any_text_is_read_to_its_end),
        cmocka_unit_test(reads_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
