/* A sample profile, in any format. One that is accepted must survive being written and read again,
 * and goes through profgen's post-processing. */
#include "conversion.h"
#include "pgo/files/bolt_profile.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/files/profile_formats.h"

static void read_back(const struct sample_profile *profile)
{
    AUTO_OUTPUT struct output binary = {0}, text = {0};
    struct binary_profile_options options = {.is_extensible = true, .symbols = &(u32_vec){0}};
    REQUIRE_OK(profile_write_binary(profile, &options, &binary));
    SCOPED(sample_profile_free) struct sample_profile again = {.names = profile->names};
    REQUIRE_OK(profile_parse_binary(&again, "again", output_content(&binary)));
    REQUIRE_OK(profile_write_text(&again, &text));
}

static struct error *parse(struct sample_profile *profile, struct bytes bytes)
{
    if (profile_gcov_version(bytes))
        return profile_parse_gcc(profile, "input", bytes);
    if (profile_is_for_bolt(bytes))
        return bolt_profile_parse(profile, "input", bytes, &(struct bolt_headings){0});
    return profile_is_binary(bytes) ? profile_parse_binary(profile, "input", bytes)
                                    : profile_parse_text(profile, "input", bytes);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    struct bytes bytes = {data, size};
    SCOPED(name_table_free) struct name_table names = {0};
    SCOPED(sample_profile_free) struct sample_profile profile = {.names = &names};
    if (error_discard(parse(&profile, bytes)))
        return 0;
    read_back(&profile);
    convert_bytes(profile.has_probes ? SUBJECT_WITH_PROBES : SUBJECT_WITH_LINES, FROM_PROFILE,
                  bytes);
    return 0;
}
