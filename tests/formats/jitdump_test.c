/* Dumps are built here field by field, each with a quirk that a real producer has. */
#include "formats/jitdump.h"

#include "base/output.h"
#include "support/check.h"

enum { PID = 77, DEBUG = 2, UNWIND = 4, V8_PAD = (int)0xdeadbeef, PERFLOOM_PAD = 0x4d4f4c50 };

struct fixture {
    struct output file;
    size_t record_start;
    u64 time;
    struct warnings warnings;
    struct jitdump *dump;
    jitdump_line_vec lines;
};

static void fixture_free(struct fixture *f)
{
    jitdump_close(f->dump);
    vec_free(&f->lines);
    warnings_free(&f->warnings);
    output_close(&f->file);
}

static struct fixture start(int pad, u64 flags)
{
    struct fixture f = {.time = 1000};
    const u32 words[] = {0x4a695444, 1, 40, 62, (u32)pad, PID};
    output_write(&f.file, words, sizeof words);
    output_u64(&f.file, 5);
    output_u64(&f.file, flags);
    return f;
}
#define FIXTURE SCOPED(fixture_free) struct fixture

static void begin(struct fixture *f, u32 type)
{
    f->record_start = f->file.buffer.count;
    output_u64(&f->file, type);
    output_u64(&f->file, f->time++);
}

static void end(struct fixture *f)
{
    u32 size = (u32)(f->file.buffer.count - f->record_start);
    memcpy(f->file.buffer.items + f->record_start + 4, &size, sizeof size);
}

static void put_words(struct fixture *f, size_t count, const u64 *words)
{
    output_write(&f->file, words, count * sizeof *words);
}

static void load(struct fixture *f, const char *name, u64 address, u64 size)
{
    begin(f, 0);
    put_words(f, 5, (u64[]){PID, 0, address, size, address / 16});
    output_write(&f->file, name, strlen(name) + 1);
    output_repeat(&f->file, 0, 3);
    output_repeat(&f->file, (char)0x90, size);
    end(f);
}

static void move(struct fixture *f, u64 from, u64 to, u64 size, u64 index)
{
    begin(f, 1);
    put_words(f, 6, (u64[]){PID, to, from, to, size, index});
    end(f);
}

static void begin_lines(struct fixture *f, u64 address, u64 count)
{
    begin(f, DEBUG);
    put_words(f, 2, (u64[]){address, count});
}

static void put_line(struct fixture *f, u64 address, u32 line, const char *file, size_t size)
{
    put_words(f, 2, (u64[]){address, line | UINT64_C(9) << 32});
    output_write(&f->file, file, size);
    end(f);
}
#define LINE(f, address, line, file) put_line(f, address, line, file, sizeof file)

static void one_line(struct fixture *f, u64 named, u64 address, u32 line)
{
    begin_lines(f, named, 1);
    LINE(f, address, line, "a.c");
}

static void unwind(struct fixture *f, const void *data, u64 size, u64 header_size)
{
    begin(f, UNWIND);
    put_words(f, 3, (u64[]){size, header_size, 0});
    output_write(&f->file, data, size);
    end(f);
}

static void extension(struct fixture *f, u16 version, u16 kind, u64 address, const void *payload,
                      u32 size)
{
    begin_lines(f, address, 0);
    output_text(&f->file, "perfloom");
    put_words(f, 2, (u64[]){version | (u64)kind << 16 | (u64)size << 32, 0x20});
    output_write(&f->file, payload, size);
    end(f);
}

static const struct jitdump_function *open_dump(struct fixture *f, size_t function_count)
{
    assert_ok(jitdump_open("d", output_content(&f->file), &f->warnings, &f->dump));
    assert_int_equal(f->dump->functions.count, function_count);
    return f->dump->functions.items;
}

/* `expected` lists offset:file:line for each entry. */
static void check_lines(struct fixture *f, size_t function, const char *expected)
{
    assert_ok(jitdump_lines(f->dump, &f->dump->functions.items[function], &f->lines));
    AUTO_OUTPUT struct output text = {0};
    vec_for_each (line, &f->lines)
        output_printf(&text, "%" PRIx64 ":%s:%u ", line->offset, line->file ? line->file : "?",
                      line->line);
    assert_string_equal(output_as_text(&text), expected);
}

TEST(refuses_other_files)
{
    struct jitdump *dump;
    u8 bytes[40] = "JiTD";
    assert_fails_with(jitdump_open("d", (struct bytes){bytes, 39}, NULL, &dump), "39 bytes");
    assert_fails_with(jitdump_open("d", (struct bytes){bytes, 40}, NULL, &dump), "big-endian");
    bytes[0] = 0;
    assert_fails_with(jitdump_open("d", (struct bytes){bytes, 40}, NULL, &dump), "not a jitdump");
}

TEST(reads_code_from_the_end_and_goes_on_after_close)
{
    FIXTURE f = start(0, 0);
    begin(&f, 3);
    end(&f);
    load(&f, "one", 0x1000, 2);
    output_repeat(&f.file, 0, 100);
    const struct jitdump_function *function = open_dump(&f, 1);
    assert_string_equal(function->name, "one");
    assert_int_equal(function->code.size, 2);
    assert_memory_equal(function->code.data, "\x90\x90", 2);
    assert_int_equal(f.warnings.seen.strings.count, 0);
}

TEST(reports_what_it_skips)
{
    FIXTURE f = start(0, 0x642e2f39316a0103);
    load(&f, "before", 0x1000, 16);
    output_repeat(&f.file, 0, 37);
    load(&f, "after", 0x2000, 16);
    begin(&f, 99);
    end(&f);
    extension(&f, 2, 1, 0x3000, "", 0);
    begin(&f, 0);
    end(&f);
    move(&f, 0x7000, 0x8000, 16, 0x700);
    load(&f, "cut", 0x3000, 16);
    f.file.buffer.count -= 5;
    assert_string_equal(open_dump(&f, 2)[1].name, "after");
    const struct jitdump_skipped expected = {74, 1, 2, 1, 1, 0};
    assert_memory_equal(&f.dump->skipped, &expected, sizeof expected);
    assert_false(f.dump->has_tsc_times);
    assert_int_equal(f.warnings.seen.strings.count, 6);
}

TEST(orders_events_and_follows_moves)
{
    FIXTURE f = start(0, JITDUMP_FLAG_TSC);
    load(&f, "one", 0x1000, 16);
    move(&f, 0x1000, 0x2000, 16, 0x100);
    move(&f, 0x2000, 0x3000, 0, 0);
    f.time = 10;
    load(&f, "early", 0x5000, 16);
    open_dump(&f, 2);
    assert_true(f.dump->has_tsc_times);
    const struct jitdump_event expected[] = {
        {10, 0x5000, 16, 0, 1, JITDUMP_LOAD},
        {1000, 0x1000, 16, 0, 0, JITDUMP_LOAD},
        {1001, 0x2000, 16, 0x1000, 0, JITDUMP_MOVE},
        {1002, 0x3000, 16, 0x2000, 0, JITDUMP_MOVE},
    };
    assert_int_equal(f.dump->events.count, COUNT_OF(expected));
    assert_memory_equal(f.dump->events.items, expected, sizeof expected);
}

TEST(pairs_a_batch_by_address_and_shares_its_unwind_record)
{
    FIXTURE f = start(0, 0);
    unwind(&f,
           "\x01\x0c\xff\xff\0\x08\0\0\0\0\0\0"
           "\x14...",
           16, 12);
    one_line(&f, 0x1010, 0x1050, 2);
    one_line(&f, 0x1020, 0x1060, 3);
    load(&f, "bare", 0x1000, 16);
    load(&f, "two", 0x1010, 16);
    load(&f, "three", 0x1020, 16);
    const struct jitdump_function *functions = open_dump(&f, 3);
    check_lines(&f, 0, "");
    check_lines(&f, 1, "0:a.c:2 ");
    check_lines(&f, 2, "0:a.c:3 ");
    struct jitdump_eh_frame frame = jitdump_eh_frame(f.dump, &functions[2]);
    assert_int_equal(frame.offset, 0x800 - 0x1020);
    assert_int_equal(frame.bytes.size, 4);
    assert_memory_equal(frame.bytes.data, "\x14...", 4);
}

TEST(gives_an_unwind_record_to_one_load)
{
    FIXTURE f = start(0, 0);
    unwind(&f, "\x14...\x01\x1b\x03\x3b", 8, 4);
    load(&f, "with", 0x1000, 11);
    load(&f, "without", 0x1010, 11);
    unwind(&f, "\x01\x1b\x03\x3b", 4, 4);
    load(&f, "stub", 0x1020, 11);
    const struct jitdump_function *functions = open_dump(&f, 3);
    assert_int_equal(jitdump_eh_frame(f.dump, &functions[0]).offset, 16);
    assert_int_equal(jitdump_eh_frame(f.dump, &functions[0]).bytes.size, 4);
    assert_int_equal(jitdump_eh_frame(f.dump, &functions[1]).bytes.size, 0);
    assert_int_equal(jitdump_eh_frame(f.dump, &functions[2]).bytes.size, 0);
}

TEST(keeps_true_addresses_when_one_table_starts_late)
{
    FIXTURE f = start(0, 0);
    one_line(&f, 0, 0x1040, 1);
    load(&f, "late", 0x1000, 0x80);
    begin_lines(&f, 0x2000, 5);
    LINE(&f, 0x2008, 3, "b.c");
    LINE(&f, 0x2000, 1, "\xff");
    LINE(&f, 0x2000, 2, "\xff");
    LINE(&f, 0x2010, 4, "b.c");
    load(&f, "unsorted", 0x2000, 16);
    open_dump(&f, 2);
    check_lines(&f, 0, "40:a.c:1 ");
    check_lines(&f, 1, "0:b.c:2 8:b.c:3 ");
    assert_int_equal(f.lines.items[0].discriminator, 9);
    assert_int_equal(f.warnings.seen.strings.count, 1);
}

#define FREED "\x91\x7f\x02\x33\x44\x55\0\0\0\0\0\0\0\0\0\0"

TEST(mends_the_file_names_of_v8)
{
    FIXTURE f = start(V8_PAD, 0);
    begin_lines(&f, 0x1000, 4);
    LINE(&f, 0x1044, 1, FREED "src/app.js");
    LINE(&f, 0x1048, 2, FREED "other.js");
    LINE(&f, 0x104c, 3, FREED "never/seen.js");
    LINE(&f, 0x1050, 4, "node:path");
    output_repeat(&f.file, 0, 5);
    end(&f);
    load(&f, "JS:*get x /a folder/of/js/src/app.js:1:2", 0x1000, 0x20);
    begin_lines(&f, 0x2000, 1);
    LINE(&f, 0x2040, 5, FREED "other.js");
    load(&f, "JS:~ /a folder/of/js/other.js:10:2", 0x2000, 0x20);
    begin_lines(&f, 0x3000, 2);
    LINE(&f, 0x3040, 6, "\x91\x7f\x02\x33\x44\x55\0\0\0");
    LINE(&f, 0x3041, 7, "\x91\x7f\x02\x33\x44\x55\0\0\0");
    load(&f, "JS:~f /tmp/a.js:1:1", 0x3000, 0x20);
    one_line(&f, 0x4000, 0x4040, 1);
    load(&f, "JS:^baseline /tmp/a.js:1:1", 0x4000, 0x20);
    open_dump(&f, 4);
    check_lines(&f, 3, "");
    check_lines(&f, 0,
                "4:/a folder/of/js/src/app.js:1 8:/a folder/of/js/other.js:2 "
                "c:...never/seen.js:3 10:node:path:4 ");
    assert_int_equal(f.lines.items[0].column, 9);
    check_lines(&f, 2, "0:/tmp/a.js:6 1:/tmp/a.js:7 ");
}

static void describe_with_extension(struct fixture *f)
{
    const char inlines[] = "\1\0\0\0\1\0\0\0"
                           "\0\0\0\0\7\0\0\0\2\0\0\0inner\0a.c\0"
                           "\4\0\0\0\1\0\0\0";
    extension(f, 1, 1, 0x1000, inlines, sizeof inlines - 1);
    extension(f, 1, 2, 0x1000, "\x14...", 4);
    one_line(f, 0x1000, 0x1004, 3);
    load(f, "outer", 0x1000, 0x20);
    extension(f, 1, 4, 0x1000, "", 0);
    load(f, "outer", 0x2000, 0x20);
    extension(f, 1, 3, 0x2000, "", 0);
}

TEST(reads_the_extension_and_carries_details_over_a_move)
{
    FIXTURE f = start(PERFLOOM_PAD, 0);
    describe_with_extension(&f);
    const struct jitdump_function *moved = &open_dump(&f, 2)[1];
    check_lines(&f, 1, "4:a.c:3 ");
    SCOPED(jitdump_inlines_free) struct jitdump_inlines inlines = {0};
    assert_ok(jitdump_inlines(f.dump, moved, &inlines));
    assert_int_equal(inlines.ranges.count, 1);
    assert_int_equal(inlines.ranges.items[0].offset, 4);
    assert_string_equal(inlines.frames.items[0].name, "inner");
    assert_int_equal(inlines.frames.items[0].call_line, 7);
    assert_int_equal(jitdump_eh_frame(f.dump, moved).offset, 0x20);
    assert_int_equal(f.dump->events.count, 4);
    assert_int_equal(f.dump->events.items[1].kind, JITDUMP_UNLOAD);
    assert_int_equal(f.dump->events.items[1].address, 0x1000);
    assert_int_equal(f.dump->events.items[3].kind, JITDUMP_UNLOAD);
    assert_int_equal(f.dump->events.items[3].size, 0x20);
}

static void check_invariants(struct fixture *f, const struct jitdump_function *function)
{
    assert_ok(jitdump_lines(f->dump, function, &f->lines));
    for (size_t i = 1; i < f->lines.count; i++)
        assert_true(f->lines.items[i - 1].offset < f->lines.items[i].offset);
    SCOPED(jitdump_inlines_free) struct jitdump_inlines inlines = {0};
    assert_ok(jitdump_inlines(f->dump, function, &inlines));
    vec_for_each (range, &inlines.ranges)
        assert_true(range->frame <= inlines.frames.count);
    struct bytes frame = jitdump_eh_frame(f->dump, function).bytes;
    assert_true(!frame.size || range_fits((u64)(frame.data - f->dump->bytes.data), frame.size,
                                          f->dump->bytes.size));
}

TEST(survives_damage)
{
    u64 seed = 1;
    for (int round = 0; round < 5000; round++) {
        FIXTURE f = start(round % 2 ? V8_PAD : 0, 0);
        describe_with_extension(&f);
        unwind(&f, "\x01\x0c\xff\xff\0\x08\0\0\0\0\0\0", 12, 12);
        move(&f, 0x2000, 0x3000, 0x20, 0x200);
        u8_vec *bytes = &f.file.buffer;
        for (int i = 0; i < 4; i++)
            bytes->items[4 + random_below(&seed, bytes->count - 4)] = (u8)random_next(&seed);
        bytes->count -= random_below(&seed, 200);
        assert_ok(jitdump_open("d", output_content(&f.file), NULL, &f.dump));
        vec_for_each (function, &f.dump->functions)
            check_invariants(&f, function);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_other_files),
        cmocka_unit_test(reads_code_from_the_end_and_goes_on_after_close),
        cmocka_unit_test(reports_what_it_skips),
        cmocka_unit_test(orders_events_and_follows_moves),
        cmocka_unit_test(pairs_a_batch_by_address_and_shares_its_unwind_record),
        cmocka_unit_test(gives_an_unwind_record_to_one_load),
        cmocka_unit_test(keeps_true_addresses_when_one_table_starts_late),
        cmocka_unit_test(mends_the_file_names_of_v8),
        cmocka_unit_test(reads_the_extension_and_carries_details_over_a_move),
        cmocka_unit_test(survives_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
