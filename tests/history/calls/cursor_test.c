/* The cursor, over packets in memory and code read from this process. */
#include "history/calls/cursor.h"

#include <unistd.h>

#include "history/decode/packets.h"
#include "support/check.h"

enum { MAIN = 0x1000, AFTER_CALL = 0x1005, LEAF = 0x1007, LEAF_RETURN = 0x1008 };

/* main: call leaf; jnz main. leaf: nop; ret. */
static const u8 code[] = {0xe8, 2, 0, 0, 0, 0x75, 0xf9, 0x90, 0xc3};
static const u64 lap[] = {MAIN, LEAF, LEAF_RETURN, AFTER_CALL};

enum { FUP = 0xdd, TIP = 0xcd, THREE_LAPS = 0xfe, ONE_TAKEN = 0x06 };

static size_t read_code(void *context, u64 address, void *buffer, size_t size)
{
    (void)context;
    if (address - MAIN >= sizeof code)
        return 0;
    size = MIN(size, sizeof code - (address - MAIN));
    memcpy(buffer, code + (address - MAIN), size);
    return size;
}

static void write_address(struct output *packets, u8 opcode, u64 address)
{
    output_char(packets, (char)opcode);
    output_u64(packets, address);
}

static void write_psb(struct output *packets, u64 address)
{
    for (int i = 0; i < PT_PSB_SIZE / 2; i++)
        output_text(packets, "\x02\x82");
    output_text(packets, "\x99\x01");
    write_address(packets, FUP, address);
    output_text(packets, "\x02\x23");
}

static void write_stop(struct output *packets, u64 address)
{
    write_address(packets, FUP, address);
    output_char(packets, 1);
}

struct fixture {
    struct history *history;
    struct history_cursor *cursor;
    struct output packets;
};

static void fixture_close(struct fixture *fixture)
{
    history_cursor_close(fixture->cursor);
    history_close(fixture->history);
    output_close(&fixture->packets);
}

/* Hands the packets over in pieces of `piece_size` bytes. */
static void fixture_open(struct fixture *fixture, size_t piece_size)
{
    if (error_discard(packets_check_support())) {
        output_close(&fixture->packets);
        skip();
    }
    struct history_process process = {.pid = (u32)getpid(), .read = read_code};
    struct history_thread *thread;
    assert_ok(history_open_process(&process, NULL, &fixture->history));
    assert_ok(history_get_thread(fixture->history, process.pid, process.pid, &thread));
    struct bytes all = output_content(&fixture->packets);
    for (size_t start = 0; start < all.size; start += piece_size) {
        struct pt_piece piece = {.packets = {all.data + start, MIN(piece_size, all.size - start)}};
        assert_ok(history_thread_add(thread, &piece));
    }
    assert_ok(history_cursor_open(thread, &fixture->cursor));
}

static void assert_at(struct history_cursor *cursor, u64 index, u64 length)
{
    u64 found;
    i64 depth;
    assert_ok(history_cursor_index(cursor, &found));
    assert_ok(history_cursor_depth(cursor, &depth));
    assert_int_equal(found, index);
    assert_int_equal(history_cursor_at_end(cursor), index == length);
    assert_int_equal(history_cursor_address(cursor), lap[index % 4]);
    assert_int_equal(depth, lap[index % 4] >= LEAF);
    assert_false(history_cursor_follows_gap(cursor));
}

TEST(any_walk_agrees_with_the_index)
{
    enum { SPANS = 20, LENGTH = SPANS * 24 };
    for (u64 seed = 1, round = 0; round < 20; round++) {
        SCOPED(fixture_close) struct fixture fixture = {0};
        for (int span = 0; span < SPANS; span++) {
            write_psb(&fixture.packets, MAIN);
            output_repeat(&fixture.packets, (char)THREE_LAPS, 2);
        }
        write_stop(&fixture.packets, MAIN);
        fixture_open(&fixture, 1 + random_below(&seed, 100));
        for (u64 index = LENGTH, step = 0; step < 500; step++) {
            bool moved, goes_back = random_below(&seed, 2);
            assert_at(fixture.cursor, index, LENGTH);
            if (random_below(&seed, 20) == 0) {
                index = random_below(&seed, 3) ? random_below(&seed, LENGTH + 1) : 0;
                assert_ok(history_cursor_seek(fixture.cursor, index));
                continue;
            }
            assert_ok(
                (goes_back ? history_cursor_back : history_cursor_forward)(fixture.cursor, &moved));
            assert_int_equal(moved, index != (goes_back ? 0 : LENGTH));
            index += goes_back ? -(u64)moved : moved;
        }
    }
}

TEST(a_caller_from_before_the_trace_is_found_by_its_return)
{
    SCOPED(fixture_close) struct fixture fixture = {0};
    write_psb(&fixture.packets, LEAF);
    write_address(&fixture.packets, TIP, AFTER_CALL);
    output_char(&fixture.packets, ONE_TAKEN);
    write_stop(&fixture.packets, LEAF_RETURN);
    fixture_open(&fixture, SIZE_MAX / 2);
    AUTO_VEC history_frame_vec frames = {0};
    const u64 positions[][2] = {{0, LEAF}, {UINT64_MAX, LEAF_RETURN}};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        assert_ok(history_cursor_seek(fixture.cursor, positions[i][0]));
        assert_ok(history_cursor_frames(fixture.cursor, &frames));
        assert_int_equal(frames.count, 2);
        assert_int_equal(frames.items[0].address, positions[i][1]);
        assert_int_equal(frames.items[1].address, AFTER_CALL);
    }
}

TEST(a_gap_is_passed_and_reported_both_ways)
{
    SCOPED(fixture_close) struct fixture fixture = {0};
    write_psb(&fixture.packets, MAIN);
    output_char(&fixture.packets, (char)THREE_LAPS);
    output_text(&fixture.packets, "\x02\xf3");
    write_address(&fixture.packets, FUP, LEAF);
    write_stop(&fixture.packets, LEAF_RETURN);
    fixture_open(&fixture, SIZE_MAX / 2);
    bool moved;
    assert_ok(history_cursor_back(fixture.cursor, &moved));
    assert_true(history_cursor_follows_gap(fixture.cursor));
    assert_ok(history_cursor_back(fixture.cursor, &moved));
    assert_at(fixture.cursor, 11, 13);
    assert_ok(history_cursor_forward(fixture.cursor, &moved));
    assert_int_equal(history_cursor_address(fixture.cursor), LEAF);
    assert_true(history_cursor_follows_gap(fixture.cursor));
}

TEST(random_packets_are_survived)
{
    for (u64 seed = 2, round = 0; round < 100; round++) {
        SCOPED(fixture_close) struct fixture fixture = {0};
        for (int i = 0; i < 200; i++) {
            u64 choice = random_below(&seed, 16),
                address = MAIN + random_below(&seed, sizeof code + 1);
            if (!choice)
                write_psb(&fixture.packets, address);
            else if (choice < 5)
                write_address(&fixture.packets, (u8[]){FUP, TIP, 0xd1, 0xc1}[choice - 1], address);
            else
                output_char(&fixture.packets,
                            (char)(random_next(&seed) & (choice < 15 ? 0xfe : 0xff)));
        }
        fixture_open(&fixture, 64);
        AUTO_VEC history_frame_vec frames = {0};
        u64 length, walked = 0;
        assert_ok(history_cursor_index(fixture.cursor, &length));
        for (bool moved = true; moved; walked += moved) {
            assert_ok(history_cursor_frames(fixture.cursor, &frames));
            assert_ok(history_cursor_back(fixture.cursor, &moved));
        }
        assert_int_equal(walked, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_walk_agrees_with_the_index),
        cmocka_unit_test(a_caller_from_before_the_trace_is_found_by_its_return),
        cmocka_unit_test(a_gap_is_passed_and_reported_both_ways),
        cmocka_unit_test(random_packets_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
