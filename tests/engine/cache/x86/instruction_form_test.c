/* The table for common instructions says what Zydis says. */
#include "engine/cache/x86/instruction_form.h"

#include <Zydis/Zydis.h>

#include "support/check.h"

TEST(the_shortcut_agrees_with_zydis)
{
    u64 seed = 7;
    for (u32 i = 0; i < 4 * 256 * 256 * 2; i++) {
        u64 random[3] = {random_next(&seed), random_next(&seed), random_next(&seed)};
        u8 *code = (u8 *)random, *next = code;
        if (i >> 16 & 1)
            *next++ = 0x40 | (code[20] & 15);
        if (i >> 17 & 1)
            *next++ = 0x0f;
        next[0] = (u8)(i >> 8);
        next[1] = (u8)i;
        struct instruction_form fast = {0}, slow = {0};
        struct bytes bytes = {code, FORM_MAX_LENGTH};
        bool is_valid = instruction_form_decode_slowly(bytes, 0x400000, &slow);
        assert_int_equal(instruction_form_decode(bytes, 0x400000, &fast), is_valid);
        if (is_valid &&
            memcmp(&fast, &slow, offsetof(struct instruction_form, spares_rcx) + 1) != 0)
            fail_msg("they differ on the bytes %016" PRIx64, __builtin_bswap64(random[0]));
    }
}

static bool is_rcx(ZydisRegister name)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) == ZYDIS_REGISTER_RCX;
}

static bool uses_rcx(struct bytes code)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    assert_true(
        ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded, operands)));
    for (const ZydisDecodedOperand *o = operands; o < operands + decoded.operand_count; o++)
        if ((o->type == ZYDIS_OPERAND_TYPE_REGISTER && is_rcx(o->reg.value)) ||
            (o->type == ZYDIS_OPERAND_TYPE_MEMORY && (is_rcx(o->mem.base) || is_rcx(o->mem.index))))
            return true;
    return false;
}

TEST(what_is_said_to_spare_rcx_does)
{
    static const u8 prefixes[] = {0x66, 0x67, 0xf2, 0xf3, 0xf0, 0x64, 0x41, 0x45};
    u64 seed = 11;
    size_t spared = 0;
    for (u32 i = 0; i < 8 * 256 * 256 * 2; i++) {
        u64 random[3] = {random_next(&seed), random_next(&seed), random_next(&seed)};
        u8 *code = (u8 *)random, *next = code;
        if (i >> 18 & 1)
            *next++ = prefixes[code[21] % COUNT_OF(prefixes)];
        if (i >> 16 & 1)
            *next++ = 0x40 | (code[20] & 15);
        if (i >> 17 & 1)
            *next++ = 0x0f;
        next[0] = (u8)(i >> 8);
        next[1] = (u8)i;
        struct instruction_form form;
        struct bytes bytes = {code, FORM_MAX_LENGTH};
        if (!instruction_form_decode(bytes, 0x400000, &form) || !form.spares_rcx)
            continue;
        spared++;
        if (uses_rcx(bytes))
            fail_msg("the bytes %016" PRIx64 " use rcx", __builtin_bswap64(random[0]));
    }
    assert_true(spared > 100000);
}

static enum form_kind kind_of(const char *code)
{
    u8 padded[FORM_MAX_LENGTH] = {0};
    memcpy(padded, code, strlen(code) + 1);
    struct instruction_form form;
    assert_true(instruction_form_decode((struct bytes){padded, sizeof padded}, 0, &form));
    return form.kind;
}

TEST(knows_what_cannot_move)
{
    assert_int_equal(kind_of("\x65\x48\x8b\x07"), FORM_IN_PLACE);     /* mov rax, gs:[rdi] */
    assert_int_equal(kind_of("\xf3\x48\x0f\xae\xd8"), FORM_IN_PLACE); /* wrgsbase */
    assert_int_equal(kind_of("\xf3\x48\x0f\xae\xd0"), FORM_PLAIN);    /* wrfsbase */
    assert_int_equal(kind_of("\x67\x8b\x05"), FORM_IN_PLACE);         /* mov eax, [eip] */
    assert_int_equal(kind_of("\xc7\xf8"), FORM_IN_PLACE);             /* xbegin */
    assert_int_equal(kind_of("\x48\xcf"), FORM_FAR);
    assert_int_equal(kind_of("\x66\xc3"), FORM_FAR);
    assert_int_equal(kind_of("\xcd\x80"), FORM_INT_80);
    assert_int_equal(kind_of("\xcd\x03"), FORM_INTERRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shortcut_agrees_with_zydis),
        cmocka_unit_test(what_is_said_to_spare_rcx_does),
        cmocka_unit_test(knows_what_cannot_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
