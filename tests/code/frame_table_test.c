/* Our reading of .eh_frame against libdw's, over this test's own C library. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdio.h>

#include "base/output.h"
#include "code/elf_file.h"
#include "code/frame_table.h"
#include "support/check.h"

static void compare_with_libdw(Dwarf_CFI *oracle, const struct frame_table *table, u64 address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    assert_int_equal(dwarf_cfi_addrframe(oracle, address, &frame), 0);
    struct unwind_row row;
    frame_table_row(table, address, &row);
    assert_true(row.is_known);

    Dwarf_Op *operations, spare[3];
    size_t count;
    assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
    bool is_simple = count == 1 && operations[0].atom == DW_OP_bregx;
    assert_int_equal(row.cfa.kind, is_simple ? RULE_IN_REGISTER : RULE_IS_EXPRESSION);
    if (is_simple) {
        assert_int_equal(row.cfa.source, unwind_slot(table->machine, operations[0].number));
        assert_int_equal(row.cfa.offset, operations[0].number2);
    }
    int frame_pointer = table->machine == EM_AARCH64 ? 29 : UNWIND_FRAME_POINTER;
    assert_int_equal(dwarf_frame_register(frame, frame_pointer, spare, &operations, &count), 0);
    if (count == 2 && operations[1].atom == DW_OP_plus_uconst) {
        assert_int_equal(row.registers[UNWIND_FRAME_POINTER].kind, RULE_AT_OFFSET);
        assert_int_equal(row.registers[UNWIND_FRAME_POINTER].offset, operations[1].number);
    }
}

TEST(rows_equal_libdws)
{
    Dl_info library;
    assert_true(dladdr(stdout, &library));
    OWNED(elf_file) file = NULL;
    assert_ok(elf_file_open(library.dli_fname, &file));
    const struct elf_section *section = elf_file_section(file, ".eh_frame");
    SCOPED(frame_table_free)
    struct frame_table table = {
        .bytes = section->bytes, .address = section->address, .machine = file->machine};
    assert_ok(frame_table_index(&table));
    assert_true(table.entries.count > 1000);

    Dwarf_CFI *oracle = dwarf_getcfi_elf(file->handle);
    u64 seed = 3;
    vec_for_each (entry, &table.entries)
        for (int i = 0; i < 4; i++)
            compare_with_libdw(oracle, &table, entry->start + random_below(&seed, entry->size));
    dwarf_cfi_end(oracle);

    struct unwind_row row;
    frame_table_row(&table, table.entries.items[0].start - 1, &row);
    assert_false(row.is_known);
}

TEST(the_frames_offset_outlasts_an_expression)
{
    // clang-format off
    static const u8 bytes[] = {
        12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, UNWIND_PC, DW_CFA_def_cfa, 7, 8,
        31, 0, 0, 0, 20, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0,
        DW_CFA_def_cfa_expression, 1, DW_OP_lit5, DW_CFA_def_cfa_offset, 120,
        DW_CFA_advance_loc | 1, DW_CFA_def_cfa_register, UNWIND_FRAME_POINTER, 0, 0, 0,
    };
    // clang-format on
    SCOPED(frame_table_free) struct frame_table table = {.bytes = {bytes, sizeof bytes}};
    assert_ok(frame_table_index(&table));
    struct unwind_row row;
    frame_table_row(&table, 0, &row);
    assert_true(row.is_known && row.cfa.kind == RULE_IS_EXPRESSION);
    assert_int_equal(row.expressions[row.cfa.offset], DW_OP_lit5);
    frame_table_row(&table, 1, &row);
    assert_true(row.cfa.kind == RULE_IN_REGISTER && row.cfa.source == UNWIND_FRAME_POINTER);
    assert_int_equal(row.cfa.offset, 120);
}

/* Of a function at 0 whose rules are `start` and then `count` times `filler`. */
static bool has_rule(struct bytes start, u8 filler, u32 count)
{
    static const u8 common[] = {12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8};
    const u32 head[] = {20 + (u32)start.size + count, 20, 0, 0, 9, 0};
    AUTO_OUTPUT struct output bytes = {0};
    output_write(&bytes, common, sizeof common);
    output_write(&bytes, head, sizeof head);
    output_write(&bytes, start.data, start.size);
    output_repeat(&bytes, (char)filler, count);
    SCOPED(frame_table_free) struct frame_table table = {.bytes = output_content(&bytes)};
    assert_ok(frame_table_index(&table));
    struct unwind_row row;
    frame_table_row(&table, 0, &row);
    return row.is_known;
}

TEST(past_its_limits_a_frame_has_no_rule)
{
    assert_true(has_rule((struct bytes){0}, DW_CFA_remember_state, 16));
    assert_false(has_rule((struct bytes){0}, DW_CFA_remember_state, 17));
    const u8 longest[] = {DW_CFA_expression, UNWIND_PC, 0xff, 0xff, 3};
    const u8 too_long[] = {DW_CFA_expression, UNWIND_PC, 0x80, 0x80, 4};
    assert_true(has_rule((struct bytes){longest, sizeof longest}, DW_OP_nop, 0xffff));
    assert_false(has_rule((struct bytes){too_long, sizeof too_long}, DW_OP_nop, 0x10000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_equal_libdws),
        cmocka_unit_test(the_frames_offset_outlasts_an_expression),
        cmocka_unit_test(past_its_limits_a_frame_has_no_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
