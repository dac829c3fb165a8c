/* The table for common instructions says what Zydis says. */
#include "engine/cache/x86/instruction_form.h"

#include <Zydis/Zydis.h>

#include "base/cursor.h"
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
        if (is_valid && memcmp(&fast, &slow, offsetof(struct instruction_form, changes) + 1) != 0)
            fail_msg("they differ on the bytes %016" PRIx64, __builtin_bswap64(random[0]));
    }
}

static u8 bit_of(ZydisRegister name)
{
    name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return (u8)((name == ZYDIS_REGISTER_R10) + 2 * (name == ZYDIS_REGISTER_R11));
}

static void check_claims(struct bytes code, const struct instruction_form *form)
{
    enum { ARITHMETIC = 0x8d5 };
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    assert_true(
        ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded, operands)));
    u8 uses = 0;
    for (const ZydisDecodedOperand *o = operands; o < operands + decoded.operand_count; o++) {
        if (o->type == ZYDIS_OPERAND_TYPE_REGISTER)
            uses |= bit_of(o->reg.value);
        if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
            uses |= bit_of(o->mem.base) | bit_of(o->mem.index);
    }
    const ZydisAccessedFlags *flags = decoded.cpu_flags;
    bool overwrites =
        !flags->tested && (flags->modified | flags->set_0 | flags->undefined) == ARITHMETIC;
    bool is_privileged = decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED;
    if ((uses != form->uses && !is_privileged) || (form->overwrites_flags && !overwrites))
        fail_msg("wrong claims of the bytes %016" PRIx64, __builtin_bswap64(load_u64(code.data)));
}

TEST(what_is_said_of_registers_and_flags_holds)
{
    static const u8 prefixes[] = {0x66, 0x67, 0xf2, 0xf3, 0xf0, 0x64, 0x41, 0x45};
    u64 seed = 11;
    size_t users = 0, overwriters = 0;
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
        if (!instruction_form_decode(bytes, 0x400000, &form) || form.kind > FORM_BRANCH)
            continue;
        users += form.uses != 0;
        overwriters += form.overwrites_flags;
        check_claims(bytes, &form);
    }
    assert_true(users > 10000 && overwriters > 10000);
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
        cmocka_unit_test(what_is_said_of_registers_and_flags_holds),
        cmocka_unit_test(knows_what_cannot_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
