#include "pgo/files/profile_formats.h"

#include "support/check.h"

static const char *const examples[] = {
    "main:90:1\n 1: 5 b:3 a<x::y, 1>:2\n 2.4: 0\n 2: inner:40\n  65535: 7\n  1: deep:1\n   1: 1\n",
    "[main:1.2 @ f]:9:2\n 1: 2\n !CFGChecksum: 77\n !Attributes: 1\n[main]:3:0\n 1: 3 f:2\n"
    " !CFGChecksum: 18446744073709551615\n",
};

/* Reads either format, and writes one if it could. */
static struct error *convert(struct bytes given, bool to_binary, struct output *output)
{
    SCOPED(name_table_free) struct name_table names = {0};
    SCOPED(sample_profile_free) struct sample_profile profile = {.names = &names};
    AUTO_FREE u8 *copy = malloc(given.size + !given.size);
    assert_non_null(copy);
    struct bytes bytes = {memcpy(copy, given.data, given.size), given.size};
    TRY(profile_is_binary(bytes) ? profile_parse_binary(&profile, "given", bytes)
                                 : profile_parse_text(&profile, "given", bytes));
    struct binary_profile_options options = {.is_extensible = true, .symbols = &(u32_vec){0}};
    return to_binary ? profile_write_binary(&profile, &options, output)
                     : profile_write_text(&profile, output);
}

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const u8 *)text, strlen(text)};
}

TEST(text_survives_the_binary_format)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_OUTPUT struct output binary = {0};
        AUTO_OUTPUT struct output text = {0};
        assert_ok(convert(bytes_of(examples[i]), true, &binary));
        assert_ok(convert(output_content(&binary), false, &text));
        assert_string_equal(output_as_text(&text), examples[i]);
    }
}

static void damage_and_convert(struct bytes intact, u64 *seed)
{
    AUTO_OUTPUT struct output damaged = {0};
    AUTO_OUTPUT struct output ignored = {0};
    size_t size = random_below(seed, 4) ? intact.size : 1 + random_below(seed, intact.size);
    output_write(&damaged, intact.data, size);
    for (u64 left = random_below(seed, 4); left; left--)
        damaged.buffer.items[random_below(seed, size)] =
            random_below(seed, 2) ? (u8)random_next(seed) : intact.data[random_below(seed, size)];
    OWNED(error) error = convert(output_content(&damaged), random_below(seed, 2), &ignored);
    assert_true(!error || starts_with(error_message(error), "given:"));
}

TEST(damaged_profiles_are_read_or_refused_by_name)
{
    u64 seed = 1;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_OUTPUT struct output binary = {0};
        assert_ok(convert(bytes_of(examples[i]), true, &binary));
        for (int round = 0; round < 10000; round++) {
            damage_and_convert(bytes_of(examples[i]), &seed);
            damage_and_convert(output_content(&binary), &seed);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_survives_the_binary_format),
        cmocka_unit_test(damaged_profiles_are_read_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
