#include "remote/protocol/packet.h"

#include <signal.h>

#include "remote/protocol/signal_number.h"
#include "support/check.h"

static enum packet_event feed(struct packet_parser *parser, struct bytes bytes)
{
    enum packet_event last = PACKET_NOTHING;
    for (size_t i = 0; i < bytes.size; i++) {
        assert_int_equal(last, PACKET_NOTHING);
        last = packet_parser_feed(parser, bytes.data[i]);
    }
    return last;
}

static struct bytes text(const char *characters)
{
    return (struct bytes){(const u8 *)characters, strlen(characters)};
}

TEST(any_body_survives_the_wire_whatever_came_before)
{
    AUTO_FREE struct packet_parser *parser = calloc(1, sizeof *parser);
    u64 seed = 1;
    for (int round = 0; round < 2000; round++) {
        u8 body[64];
        size_t size = random_below(&seed, sizeof body);
        for (size_t i = 0; i < size; i++) {
            body[i] = random_below(&seed, 2) ? (u8)random_next(&seed) : "$#}*\3"[i % 5];
            packet_parser_feed(parser, body[i]);
        }
        AUTO_OUTPUT struct output wire = {0};
        packet_write(&wire, (struct bytes){body, size});
        assert_int_equal(feed(parser, output_content(&wire)), PACKET_RECEIVED);
        assert_int_equal(parser->size, size);
        assert_memory_equal(parser->body, body, size);
    }
}

TEST(runs_of_zeros_are_shortened_with_counts_that_end_no_packet)
{
    static const struct {
        size_t zeros;
        const char *wire;
    } cases[] = {{3, "$000#90"},    {4, "$0* #7a"}, {7, "$0*\"0#ac"},
                 {8, "$0*\"00#dc"}, {9, "$0*%#7f"}, {99, "$0*~0#08"}};
    u8 zeros[99];
    memset(zeros, '0', sizeof zeros);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_OUTPUT struct output wire = {0};
        packet_write(&wire, (struct bytes){zeros, cases[i].zeros});
        assert_string_equal(output_as_text(&wire), cases[i].wire);
    }
}

TEST(bad_packets_are_told_apart)
{
    AUTO_FREE struct packet_parser *parser = calloc(1, sizeof *parser);
    assert_int_equal(feed(parser, text("+$OK#9A")), PACKET_RECEIVED);
    assert_int_equal(feed(parser, text("$OK#9b")), PACKET_DAMAGED);
    assert_int_equal(feed(parser, text("$#zz")), PACKET_DAMAGED);
    assert_int_equal(feed(parser, text("\3")), PACKET_INTERRUPT);
    feed(parser, text("$"));
    for (size_t i = 0; i <= PACKET_LIMIT; i++)
        packet_parser_feed(parser, 0);
    assert_int_equal(feed(parser, text("#00")), PACKET_TOO_LONG);
}

TEST(numbers_must_fit)
{
    struct cursor request = cursor_over(text("00ffffffffffffffff,10000000000000000"), 0);
    assert_int_equal(field_number(&request), UINT64_MAX);
    field_expect(&request, ",");
    field_number(&request);
    assert_fails_with(fields_end(&request), "malformed at byte 35");
}

TEST(a_thread_s_name_stays_text_in_xml)
{
    AUTO_OUTPUT struct output xml = {0};
    field_write_xml(&xml, "<a\"&\033");
    assert_string_equal(output_as_text(&xml), "&#60;a&#34;&#38;\\x1b");
}

TEST(every_signal_has_its_own_number_for_gdb)
{
    for (int number = 1; number <= 64; number++)
        assert_int_equal(signal_from_gdb(signal_to_gdb(number)), number);
    assert_int_equal(signal_to_gdb(SIGBUS), 10);
    assert_int_equal(signal_to_gdb(63), 75);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_body_survives_the_wire_whatever_came_before),
        cmocka_unit_test(runs_of_zeros_are_shortened_with_counts_that_end_no_packet),
        cmocka_unit_test(bad_packets_are_told_apart),
        cmocka_unit_test(numbers_must_fit),
        cmocka_unit_test(a_thread_s_name_stays_text_in_xml),
        cmocka_unit_test(every_signal_has_its_own_number_for_gdb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
