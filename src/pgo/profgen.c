#include "pgo/profgen.h"

#include <sys/stat.h>

#include "pgo/binary/listing.h"
#include "pgo/counters/counters_file.h"
#include "pgo/counters/counters_from_samples.h"
#include "pgo/files/profile_files.h"
#include "pgo/generate/generate.h"
#include "pgo/generate/post_process.h"
#include "pgo/model/profile_summary.h"
#include "pgo/samples/sample_input.h"
#include "pgo/samples/sample_summary.h"

struct conversion {
    const struct profgen_settings *settings;
    struct output *listing;
    struct warnings *warnings, *notes;
    struct name_table names;
    struct binary_list binaries;
    struct counters *counters; /* for each binary */
    struct arena paths;
};

static void conversion_free(struct conversion *conversion)
{
    for (size_t i = 0; i < conversion->binaries.count; i++) {
        counters_free(&conversion->counters[i]);
        profiled_binary_close(&conversion->binaries.items[i]);
    }
    free(conversion->counters);
    free(conversion->binaries.items);
    name_table_free(&conversion->names);
    arena_free(&conversion->paths);
}

static struct error *open_binaries(struct conversion *conversion)
{
    const struct profgen_settings *settings = conversion->settings;
    struct binary_list *binaries = &conversion->binaries;
    TRY_ALLOC(binaries->items = calloc(settings->binaries.count, sizeof *binaries->items));
    TRY_ALLOC(conversion->counters =
                  calloc(settings->binaries.count, sizeof *conversion->counters));
    while (binaries->count < settings->binaries.count) {
        size_t index = binaries->count++;
        struct profiled_binary *binary = &binaries->items[index];
        TRY(profiled_binary_open(binary, settings, index, &conversion->names,
                                 conversion->warnings));
        if (settings->show_disassembly || settings->show_disassembly_only) {
            TRY(profiled_binary_describe(binary));
            TRY(listing_write(binary, conversion->listing));
        }
    }
    return NULL;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return ends_with(path, "/") || (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

static struct error *path_in(struct conversion *conversion, const char *folder, size_t binary,
                             const char *extension, const char **path)
{
    const char *name = path_base(conversion->binaries.items[binary].path);
    for (size_t i = 0; i < binary; i++)
        if (same_text(path_base(conversion->binaries.items[i].path), name))
            return error_usage("two binaries are called %s, so they cannot share a folder", name);
    TRY_ALLOC(*path = arena_printf(&conversion->paths, "%s%s%s.%s", folder,
                                   ends_with(folder, "/") ? "" : "/", name, extension));
    return NULL;
}

/* One binary without samples does not stop the others, unless it is the wrong build. */
static struct error *check_samples(const struct conversion *conversion,
                                   const struct sample_reader *reader,
                                   const struct sample_counts *counts)
{
    for (size_t i = 0; i < conversion->binaries.count; i++) {
        if (conversion->counters[i].all.count)
            continue;
        struct binary_sighting sighting = load_matcher_sighting(&reader->matcher, i);
        struct error *error = sample_summary_why_none(reader, counts, i);
        if (!counts->fates[SAMPLE_USED] || (!sighting.is_mapped && sighting.other_build.size))
            return error_context(error, "the profile would be empty");
        warnings_add_error(conversion->warnings, error);
    }
    return NULL;
}

static struct error *read_samples(struct conversion *conversion)
{
    const struct profgen_settings *settings = conversion->settings;
    SCOPED(sample_reader_free)
    struct sample_reader reader = {{conversion->binaries, settings, .listing = conversion->listing},
                                   .warnings = conversion->warnings};
    vec_for_each (path, &settings->recordings)
        TRY(sample_reader_read(&reader, *path));
    vec_for_each (path, &settings->scripts)
        TRY(sample_reader_read(&reader, *path));
    struct sample_counts counts = sample_reader_counts(&reader);
    for (size_t i = 0; i < conversion->binaries.count; i++)
        TRY(counters_from_samples(&conversion->counters[i], &reader, i, &counts));
    sample_summary_report(&reader, &counts, conversion->notes);
    return check_samples(conversion, &reader, &counts);
}

/* Counters are added up as they come, so that a whole fleet's files fit in memory. */
static struct error *read_counter_file(struct conversion *conversion, size_t index,
                                       const char *path, size_t *sorted_count)
{
    struct counters *counters = &conversion->counters[index];
    OWNED(byte_stream) input = NULL;
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(byte_stream_open(path, &input));
    TRY(byte_stream_view(input, &view));
    TRY(counters_parse(counters, &conversion->binaries.items[index], byte_stream_name(input),
                       view.bytes));
    if (counters->all.count < 2 * *sorted_count)
        return NULL;
    TRY(counters_sort(&counters->all, path_trie_size(&counters->contexts)));
    *sorted_count = counters->all.count;
    return NULL;
}

static struct error *read_counters(struct conversion *conversion, size_t index)
{
    struct counters *counters = &conversion->counters[index];
    counters->knows_inlining = conversion->settings->recover_inlined;
    size_t sorted_count = 0;
    const text_vec *files = &conversion->settings->counter_files;
    vec_for_each (given, files) {
        warnings_progress(conversion->warnings, "reading", (u64)(given - files->items),
                          files->count);
        const char *path = *given;
        struct stat status;
        if (is_folder(*given)) {
            TRY(path_in(conversion, *given, index, "counters", &path));
            if (stat(*given, &status) == 0 && stat(path, &status) != 0)
                continue; /* that machine had no samples in this binary */
        } else if (conversion->binaries.count > 1) {
            return error_usage("counters are for one binary; for several, pass the folders that "
                               "--skip-symbolization wrote");
        }
        TRY(read_counter_file(conversion, index, path, &sorted_count));
    }
    return counters_sort(&counters->all, path_trie_size(&counters->contexts));
}

static void mark_function_at(struct profiled_binary *binary, code_offset offset)
{
    struct binary_function *function = function_at(&binary->functions, offset);
    if (function)
        function->is_sampled = true;
}

static void mark_sampled(struct profiled_binary *binary, const struct counters *counters)
{
    vec_for_each (counter, &counters->all) {
        mark_function_at(binary, counter->from);
        if (counter->is_branch)
            mark_function_at(binary, counter->to);
    }
    if (counters->kind == CONTEXTS_OF_CALLS)
        for (u32 path = EMPTY_PATH + 1; path < path_trie_size(&counters->contexts); path++)
            mark_function_at(binary, path_last(&counters->contexts, path));
}

static struct error *generate(struct conversion *conversion, size_t index,
                              struct sample_profile *profile)
{
    struct profiled_binary *binary = &conversion->binaries.items[index];
    const struct counters *counters = &conversion->counters[index];
    TRY(profiled_binary_describe(binary));
    if (binary->probe_file || counters->kind != CONTEXTS_NONE)
        mark_sampled(binary, counters);
    TRY(profiled_binary_read_probes(binary, true));
    if (binary->probe_file && conversion->settings->show_probes)
        listing_write_probe_descriptions(binary, conversion->listing);
    profile->has_contexts = counters->kind != CONTEXTS_NONE;
    profile->has_probes = binary->probe_file != NULL;
    profile->has_fs_discriminators = binary->has_fs_discriminators;
    if (counters->kind == CONTEXTS_NONE)
        return generate_flat(profile, binary, counters);
    return counters->kind == CONTEXTS_OF_CALLS ? generate_probe_contexts(profile, binary, counters)
                                               : generate_line_contexts(profile, binary, counters);
}

static struct error *why_nothing_is_named(const struct profiled_binary *binary)
{
    if (binary->dwarf)
        return error_remedy(error_new("no sample is in a function of %s that has %s", binary->path,
                                      binary->probe_file ? "pseudo probes" : "debug information"),
                            "compile all of its hot code with %s",
                            binary->probe_file ? "-g -fpseudo-probe-for-profiling"
                                               : "-g or -gline-tables-only");
    return error_remedy(error_new("%s has no debug information", binary->path),
                        "build it with -g, or name its debug file with --debug-binary");
}

/* Adds the profile of one binary to those of the binaries before it. */
static struct error *add_binary(struct conversion *conversion, size_t index,
                                struct sample_profile *profile)
{
    const struct profiled_binary *binary = &conversion->binaries.items[index];
    SCOPED(sample_profile_free) struct sample_profile more = {.names = &conversion->names};
    struct sample_profile *own = sample_profile_is_empty(profile) ? profile : &more;
    TRY(sample_profile_start_filling(own));
    TRY(generate(conversion, index, own));
    sample_profile_end_filling(own);
    counters_free(&conversion->counters[index]);
    if (sample_profile_is_empty(own) && conversion->binaries.count == 1)
        return error_context(why_nothing_is_named(binary), "the profile would be empty");
    if (sample_profile_is_empty(own))
        warnings_add_error(conversion->warnings, why_nothing_is_named(binary));
    if (sample_profile_is_empty(&more))
        return NULL;
    return error_remedy(sample_profile_join(profile, &more, binary->path),
                        "make --output a folder, for one profile each");
}

static struct error *report_density(const struct conversion *conversion,
                                    const struct sample_profile *profile)
{
    const struct profgen_settings *settings = conversion->settings;
    double density;
    TRY(profile_density(profile, settings->density_cutoff, &density));
    if (density == 0)
        warnings_add(conversion->warnings, "the profile has no counts, or "
                                           "--profile-density-cutoff-hot is too low");
    else if (density < settings->density_threshold)
        warnings_add(conversion->warnings,
                     "the profile's density is low: it is estimated to optimize better with %.1fx "
                     "more samples; sample faster or for longer",
                     settings->density_threshold / density);
    if (settings->show_density)
        output_printf(conversion->listing,
                      "Functions with density >= %.1f account for %.2f%% total sample counts.\n",
                      density, (double)settings->density_cutoff * 100 / CUTOFF_SCALE);
    return NULL;
}

static struct error *finish_profile(struct conversion *conversion, struct sample_profile *profile,
                                    struct binary_list binaries, const char *path)
{
    TRY(post_process(profile, binaries, conversion->settings));
    if (sample_profile_is_empty(profile))
        return error_new("the profile would be empty: all of its functions were trimmed as cold or "
                         "ambiguous");
    TRY(report_density(conversion, profile));
    output_flush(conversion->listing);
    return sample_profile_save(profile, binaries, conversion->settings, path);
}

/* Makes one file from `count` binaries, and says whether there was anything to put in it. */
static struct error *convert(struct conversion *conversion, size_t first, size_t count,
                             const char *path, bool *is_written)
{
    const struct profgen_settings *settings = conversion->settings;
    struct binary_list binaries = {&conversion->binaries.items[first], count};
    if (settings->skip_symbolization || settings->format == FORMAT_BOLT) {
        if (!conversion->counters[first].all.count)
            return NULL;
        *is_written = true;
        output_flush(conversion->listing);
        return counters_save(&conversion->counters[first], binaries.items, path);
    }
    SCOPED(sample_profile_free) struct sample_profile profile = {.names = &conversion->names};
    for (size_t i = first; i < first + count; i++) {
        TRY(profiled_binary_describe(&conversion->binaries.items[i]));
        if (conversion->counters[i].all.count ||
            (settings->fill_zero_for_all && settings->counter_files.count))
            TRY(add_binary(conversion, i, &profile));
    }
    if (settings->profiles.count)
        TRY(sample_profile_load(&profile, binaries, &settings->profiles));
    if (sample_profile_is_empty(&profile))
        return NULL;
    *is_written = true;
    return finish_profile(conversion, &profile, binaries, path);
}

static const char *extension_of(const struct profgen_settings *settings)
{
    if (settings->skip_symbolization)
        return "counters";
    if (settings->format == FORMAT_BOLT)
        return "fdata";
    return settings->format == FORMAT_GCC ? "afdo" : "prof";
}

static struct error *write_outputs(struct conversion *conversion)
{
    const struct profgen_settings *settings = conversion->settings;
    bool is_written = false, is_one_each = is_folder(settings->output);
    if (!is_one_each)
        TRY(convert(conversion, 0, conversion->binaries.count, settings->output, &is_written));
    else
        TRY(folder_make(settings->output));
    for (size_t i = 0; is_one_each && i < conversion->binaries.count; i++) {
        const char *path;
        TRY(path_in(conversion, settings->output, i, extension_of(settings), &path));
        TRY(convert(conversion, i, 1, path, &is_written));
    }
    return is_written ? NULL
                      : error_new("the profile would be empty: the input counts nothing in a "
                                  "function of the binary");
}

static struct error *check_outputs(const struct profgen_settings *settings)
{
    bool is_by_address = settings->skip_symbolization || settings->format == FORMAT_BOLT;
    if (settings->binaries.count > 1 && is_by_address && !is_folder(settings->output))
        return error_usage("this output is for one binary; for several, make --output a folder");
    if (settings->profiles.count && is_by_address)
        return error_usage("--llvm-sample-profile has no addresses to write");
    if (settings->profiles.count && settings->binaries.count > 1 && is_folder(settings->output))
        return error_usage("--llvm-sample-profile cannot be split by binary");
    return NULL;
}

struct error *profgen_run(const struct profgen_settings *settings, struct output *listing,
                          struct warnings *warnings, struct warnings *notes)
{
    SCOPED(conversion_free)
    struct conversion conversion = {settings, listing, warnings, .notes = notes};
    if (!settings->show_disassembly_only)
        TRY(check_outputs(settings));
    TRY(open_binaries(&conversion));
    if (settings->show_disassembly_only)
        return NULL;
    if (settings->recordings.count || settings->scripts.count)
        TRY(read_samples(&conversion));
    for (size_t i = 0; settings->counter_files.count && i < conversion.binaries.count; i++)
        TRY(read_counters(&conversion, i));
    return write_outputs(&conversion);
}
