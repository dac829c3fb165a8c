#include "pgo/inputs.h"

#include <sys/stat.h>

#include "pgo/counters/counters_check.h"
#include "pgo/counters/counters_file.h"
#include "pgo/counters/counters_from_samples.h"
#include "pgo/samples/sample_summary.h"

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

struct error *inputs_read_samples(struct conversion *conversion, const struct kept_inputs *kept)
{
    const struct profgen_settings *settings = conversion->settings;
    SCOPED(sample_reader_free)
    struct sample_reader reader = {{conversion->binaries, settings, .listing = conversion->listing},
                                   conversion->warnings,
                                   .notes = conversion->notes};
    TRY(sample_reader_read(&reader, kept));
    conversion->is_exact = reader.exact_count > 0;
    struct sample_counts counts = sample_reader_counts(&reader);
    struct profile_reach reach = {0};
    for (size_t i = 0; i < conversion->binaries.count; i++) {
        struct counters *counters = &conversion->counters[i];
        TRY(counters_from_samples(counters, &reader, i, &counts));
        if (!load_matcher_sighting(&reader.matcher, i).is_certain)
            counters_check_branches(counters, 0, &conversion->binaries.items[i], "the samples");
        if (!counters->all.count || settings->skip_symbolization)
            continue;
        TRY(conversion_prepare(conversion, i));
        TRY(counters_reach_of_samples(&conversion->reaches[i], &reader, i));
        reach_merge(&reach, &conversion->reaches[i]);
    }
    sample_summary_report(&reader, &counts, &reach);
    return check_samples(conversion, &reader, &counts);
}

/* Counters are added up as they come, so that a whole fleet's files fit in memory. */
static struct error *read_counter_file(struct conversion *conversion, size_t index,
                                       const char *path, u64 weight, size_t *sorted_count)
{
    struct counters *counters = &conversion->counters[index];
    OWNED(byte_stream) input = NULL;
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(byte_stream_open(path, &input));
    TRY(byte_stream_view(input, &view));
    size_t first = counters->all.count;
    TRY(counters_parse(counters, &conversion->binaries.items[index], byte_stream_name(input),
                       view.bytes));
    counters_check_branches(counters, first, &conversion->binaries.items[index],
                            byte_stream_name(input));
    for (size_t i = first; i < counters->all.count; i++)
        counters->all.items[i].count = multiply_saturating(counters->all.items[i].count, weight);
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
        if (path_is_folder(*given)) {
            TRY(conversion_path_in(conversion, *given, index, "counters", &path));
            if (stat(*given, &status) == 0 && stat(path, &status) != 0)
                continue; /* that machine had no samples in this binary */
        } else if (conversion->binaries.count > 1) {
            return error_usage("counters are for one binary; for several, pass the folders that "
                               "--skip-symbolization wrote");
        }
        u64 weight = settings_weight(conversion->settings, (size_t)(given - files->items));
        TRY(read_counter_file(conversion, index, path, weight, &sorted_count));
    }
    return counters_sort(&counters->all, path_trie_size(&counters->contexts));
}

struct error *inputs_read_counters(struct conversion *conversion)
{
    struct profile_reach reach = {0};
    for (size_t i = 0; i < conversion->binaries.count; i++) {
        TRY(read_counters(conversion, i));
        if (conversion->settings->ignore_stacks && conversion->counters[i].kind != CONTEXTS_NONE)
            warnings_add(conversion->warnings, "--ignore-stack-samples has no effect on counters; "
                                               "give it when they are made");
        if (conversion->settings->skip_symbolization)
            continue;
        TRY(conversion_prepare(conversion, i));
        TRY(counters_reach(&conversion->reaches[i], &conversion->counters[i],
                           &conversion->binaries.items[i]));
        reach_merge(&reach, &conversion->reaches[i]);
    }
    reach_warn(&reach, "counts", conversion->warnings);
    return NULL;
}
