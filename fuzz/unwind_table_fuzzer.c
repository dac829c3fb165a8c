/* The same bytes as .eh_frame, as .debug_frame and as a DWARF expression. */
#include "code/frame_table.h"
#include "fuzzer.h"
#include "space/dwarf_expression.h"

enum { TABLE_ADDRESS = 0x10000, STACK_ADDRESS = 0x7000 };

static void evaluate(struct bytes expression)
{
    u64 words[8], value = STACK_ADDRESS;
    struct frame_state state = {.known = ~(1U << 3)};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = STACK_ADDRESS + 8 * i;
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        state.registers[i] = STACK_ADDRESS + 4 * i;
    struct stack_copy stack = {.address = STACK_ADDRESS, .bytes = {(u8 *)words, sizeof words}};
    dwarf_expression_evaluate(expression, &state, &stack, &value);
}

static void apply(const struct unwind_row *row, struct unwind_rule rule)
{
    if (rule.kind == RULE_AT_EXPRESSION || rule.kind == RULE_IS_EXPRESSION) {
        struct bytes expression = {row->expressions + rule.offset, rule.expression_size};
        fuzz_touch(expression);
        evaluate(expression);
    }
}

static void read_row(const struct frame_table *table, u64 address)
{
    struct unwind_row row;
    frame_table_row(table, address, &row);
    if (!row.is_known)
        return;
    apply(&row, row.cfa);
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        apply(&row, row.registers[i]);
}

static void read_table(struct bytes bytes, bool is_debug_frame)
{
    SCOPED(frame_table_free)
    struct frame_table table = {bytes, TABLE_ADDRESS, .is_debug_frame = is_debug_frame};
    REQUIRE_OK(frame_table_index(&table));
    vec_for_each (entry, &table.entries) {
        read_row(&table, entry->start);
        read_row(&table, entry->start + entry->size / 2);
        read_row(&table, entry->start + entry->size - 1);
    }
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    struct bytes bytes = {data, size};
    read_table(bytes, false);
    read_table(bytes, true);
    evaluate(bytes);
    return 0;
}
