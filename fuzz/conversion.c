#include "conversion.h"

#include "pgo/profgen.h"

static bool next_bit(size_t *bits)
{
    bool bit = *bits & 1;
    *bits >>= 1;
    return bit;
}

static struct profgen_settings settings_of(size_t variant)
{
    static const int formats[] = {FORMAT_TEXT,      FORMAT_EXTBINARY, FORMAT_TEXT,
                                  FORMAT_EXTBINARY, FORMAT_BINARY,    FORMAT_GCC,
                                  FORMAT_BOLT,      FORMAT_ORDER,     FORMAT_GCC};
    struct profgen_settings settings = profgen_default_settings();
    settings.output = "/dev/null";
    settings.format = formats[variant % COUNT_OF(formats)];
    settings.skip_symbolization = variant % 11 == 0;
    settings.preinline = next_bit(&variant);
    settings.nest = next_bit(&variant);
    settings.trim_cold = settings.use_md5 = next_bit(&variant);
    settings.update_totals = settings.recover_inlined = next_bit(&variant);
    settings.show_probes = settings.show_detailed_warnings = next_bit(&variant);
    return settings;
}

void convert_file(const char *binary, enum conversion_input kind, const char *path, size_t variant)
{
    struct profgen_settings settings = settings_of(variant);
    text_vec *inputs[] = {[FROM_SAMPLES] = &settings.sample_files,
                          [FROM_COUNTERS] = &settings.counter_files,
                          [FROM_PROFILE] = &settings.profiles};
    settings.binaries = (text_vec){&binary, 1, 1};
    *inputs[kind] = (text_vec){&path, 1, 1};
    AUTO_OUTPUT struct output listing = {0};
    SCOPED(warnings_free) struct warnings warnings = {0};
    error_free(profgen_run(&settings, &listing, &warnings, &warnings));
}

void convert_bytes(const char *binary, enum conversion_input kind, struct bytes input)
{
    AUTO_MEMORY_FILE struct memory_file file = memory_file_open(input);
    convert_file(binary, kind, file.path, input.size);
}
