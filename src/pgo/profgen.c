#include "pgo/profgen.h"

#include "base/file.h"
#include "pgo/binary/listing.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/files/profile_files.h"
#include "pgo/find_binaries.h"
#include "pgo/generate/gcc_copies.h"
#include "pgo/generate/generate.h"
#include "pgo/generate/post_process.h"
#include "pgo/inputs.h"
#include "pgo/model/profile_summary.h"

static struct error *generate(struct conversion *conversion, size_t index,
                              struct sample_profile *profile)
{
    struct profiled_binary *binary = &conversion->binaries.items[index];
    const struct counters *counters = &conversion->counters[index];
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

static struct error *why_nothing_is_named(const struct conversion *conversion, size_t index)
{
    const struct profiled_binary *binary = &conversion->binaries.items[index];
    if (!binary->dwarf)
        return error_remedy(error_new("%s has no debug information", binary->path),
                            "build it with -g, or name its debug file with --debug-binary");
    const struct profile_reach *reach = &conversion->reaches[index];
    enum loss loss = reach_worst_loss(reach);
    if (loss == LOSS_NONE)
        return error_new("no sample is in a compiled function of %s", binary->path);
    return error_remedy(error_new("the samples of %s are %s", binary->path, loss_reason(loss)),
                        "%s", reach->losses[loss].remedy);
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
    const struct profgen_settings *settings = conversion->settings;
    i64 gcov_version = settings->gcov_version == NOT_SET ? gcov_version_for(binary->gcc_release)
                                                         : settings->gcov_version;
    if (settings->format == FORMAT_GCC && gcov_version == OLDEST_GCOV_VERSION)
        TRY(gcc_copies_add(own, binary));
    counters_free(&conversion->counters[index]);
    if (sample_profile_is_empty(own) && conversion->binaries.count == 1)
        return error_context(why_nothing_is_named(conversion, index), "the profile would be empty");
    if (sample_profile_is_empty(own))
        warnings_add_error(conversion->warnings, why_nothing_is_named(conversion, index));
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
    else if (density < settings->density_threshold && !conversion->is_exact)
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
    if (profile->refused_total)
        warnings_add(conversion->warnings,
                     "functions that share a name but not the checksum of their probes cannot be "
                     "added up, so counts are left out, the most of %s; keep builds and programs "
                     "apart, and compile with -funique-internal-linkage-names",
                     name_text(profile->names, profile->refused_name));
    TRY(report_density(conversion, profile));
    output_flush(conversion->listing);
    return sample_profile_save(profile, binaries, conversion->settings, path, conversion->notes);
}

/* Makes one file from `count` binaries, and says whether there was anything to put in it. */
static struct error *convert(struct conversion *conversion, size_t first, size_t count,
                             const char *path, bool *is_written)
{
    const struct profgen_settings *settings = conversion->settings;
    struct binary_list binaries = {&conversion->binaries.items[first], count};
    if (settings_go_by_address(settings)) {
        if (!conversion->counters[first].all.count)
            return NULL;
        *is_written = true;
        output_flush(conversion->listing);
        return counters_save(&conversion->counters[first], binaries.items, path, conversion->notes);
    }
    SCOPED(sample_profile_free) struct sample_profile profile = {.names = &conversion->names};
    for (size_t i = first; i < first + count; i++) {
        TRY(profiled_binary_describe(&conversion->binaries.items[i]));
        if (conversion->counters[i].all.count ||
            (settings->fill_zero_for_all && settings->counter_files.count))
            TRY(add_binary(conversion, i, &profile));
    }
    if (settings->profiles.count)
        TRY(sample_profile_load(&profile, binaries, settings));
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
    if (settings->format == FORMAT_ORDER)
        return "order";
    return settings->format == FORMAT_GCC ? "afdo" : "prof";
}

static struct error *write_outputs(struct conversion *conversion)
{
    const struct profgen_settings *settings = conversion->settings;
    bool is_written = false, is_one_each = path_is_folder(settings->output);
    if (!is_one_each)
        TRY(convert(conversion, 0, conversion->binaries.count, settings->output, &is_written));
    else
        TRY(folder_make(settings->output));
    for (size_t i = 0; is_one_each && i < conversion->binaries.count; i++) {
        const char *path;
        TRY(conversion_path_in(conversion, settings->output, i, extension_of(settings), &path));
        TRY(convert(conversion, i, 1, path, &is_written));
    }
    return is_written ? NULL
                      : error_new("the profile would be empty: the input counts nothing in a "
                                  "function of the binary");
}

static struct error *check_is_spared(const text_vec *inputs, const char *output)
{
    struct stat written, read;
    if (stat(output, &written) != 0 || !S_ISREG(written.st_mode))
        return NULL;
    vec_for_each (input, inputs)
        if (stat(*input, &read) == 0 && same_file(&read, &written))
            return error_usage("--output would replace the input %s", *input);
    return NULL;
}

/* Counters and profiles may be replaced, which is how a running total is kept. */
static struct error *check_outputs(const struct profgen_settings *settings)
{
    TRY(check_is_spared(&settings->binaries, settings->output));
    TRY(check_is_spared(&settings->debug_binaries, settings->output));
    TRY(check_is_spared(&settings->packages, settings->output));
    TRY(check_is_spared(&settings->sample_files, settings->output));
    bool is_by_address = settings_go_by_address(settings);
    if (settings->binaries.count > 1 && is_by_address && !path_is_folder(settings->output))
        return error_usage("this output is for one binary; for several, make --output a folder");
    if (settings->profiles.count && is_by_address)
        return error_usage("--llvm-sample-profile has no addresses to write");
    if (settings->profiles.count && settings->binaries.count > 1 &&
        path_is_folder(settings->output))
        return error_usage("--llvm-sample-profile cannot be split by binary");
    return NULL;
}

struct error *profgen_run(const struct profgen_settings *given, struct output *listing,
                          struct warnings *warnings, struct warnings *notes)
{
    struct profgen_settings settings = *given;
    SCOPED(kept_inputs_free) struct kept_inputs kept = {0};
    AUTO_VEC text_vec found = {0};
    SCOPED(conversion_free)
    struct conversion conversion = {&settings, listing, warnings, .notes = notes};
    if (!settings.binaries.count) {
        TRY(kept_inputs_open(&kept, &settings.sample_files));
        TRY(find_binaries(given, &kept, warnings, notes, &conversion.paths, &found));
        settings.binaries = found;
    }
    if (!settings.show_disassembly_only)
        TRY(check_outputs(&settings));
    TRY(conversion_open(&conversion));
    if (settings.show_disassembly_only)
        return NULL;
    if (settings.sample_files.count)
        TRY(inputs_read_samples(&conversion, &kept));
    if (settings.counter_files.count)
        TRY(inputs_read_counters(&conversion));
    return write_outputs(&conversion);
}
