#include "pgo/samples/sample_summary.h"

static const char *const reasons[SAMPLE_FATE_COUNT] = {
    [SAMPLE_IN_PROLOGUE] = "taken in a prologue or epilogue, where the call stack is unreliable",
    [SAMPLE_ELSEWHERE] = "outside the binary",
    [SAMPLE_WITHOUT_STACK] = "without a call stack",
    [SAMPLE_WITHOUT_BRANCHES] = "without branch records",
    [SAMPLE_OF_OTHER_PROCESS] = "of other processes",
    [SAMPLE_OF_OTHER_EVENT] = "of other events",
};

static u64 sample_total(const struct sample_counts *counts)
{
    u64 total = 0;
    for (enum sample_fate fate = 0; fate < SAMPLE_FATE_COUNT; fate++)
        total = add_saturating(total, counts->fates[fate]);
    return total;
}

static double percent(u64 part, u64 whole)
{
    return 100.0 * (double)part / (double)MAX(whole, 1);
}

static struct error *wrong_build(const struct profiled_binary *binary, const struct build_id *other)
{
    char own_text[BUILD_ID_TEXT_SIZE], other_text[BUILD_ID_TEXT_SIZE];
    return error_remedy(
        error_new("%s has the build id %s, but a file of that name was recorded with "
                  "the build id %s",
                  binary->path, build_id_format(&binary->file->build_id, own_text),
                  build_id_format(other, other_text)),
        "pass the very binary that was profiled, or record again");
}

/* A mapping goes to only one of the names that --binary has for a file or its copies. */
static const struct profiled_binary *mapped_twin(const struct load_matcher *matcher, size_t index)
{
    const struct profiled_binary *binary = &matcher->binaries.items[index];
    const struct build_id *id = &binary->file->build_id;
    for (size_t i = 0; i < matcher->binaries.count; i++) {
        const struct profiled_binary *other = &matcher->binaries.items[i];
        bool is_same = id->size ? build_id_equal(id, &other->file->build_id)
                                : binary->real_path && other->real_path &&
                                      same_text(binary->real_path, other->real_path);
        if (is_same && load_matcher_sighting(matcher, i).is_mapped)
            return other;
    }
    return NULL;
}

static void warn_of_mappings(const struct sample_reader *reader, size_t index)
{
    const struct profiled_binary *binary = &reader->matcher.binaries.items[index];
    struct binary_sighting sighting = load_matcher_sighting(&reader->matcher, index);
    if (sighting.is_mapped && sighting.other_build.size)
        warnings_add_error(
            reader->warnings,
            error_context(wrong_build(binary, &sighting.other_build), "some samples are left out"));
    if (!sighting.is_mapped && !sighting.other_build.size && reader->has_read_text &&
        !reader->matcher.settings->kernel && !mapped_twin(&reader->matcher, index))
        warnings_add(reader->warnings,
                     "no mmap event names %s, so it is taken to be at its link address 0x%" PRIx64,
                     binary->path, binary->preferred_base);
}

static void warn_of_quality(const struct sample_reader *reader, const struct sample_counts *counts)
{
    u64 used = counts->fates[SAMPLE_USED];
    const struct profgen_settings *settings = reader->matcher.settings;
    if (reader->exact_count && reader->exact_count < settings->sample_files.count &&
        !settings->weights.count)
        warnings_add(reader->warnings, "exact counts outweigh samples, which hold only a small "
                                       "part of their run; even them out with --weights");
    if (counts->invalid_ranges > counts->ranges / 10)
        warnings_add(reader->warnings,
                     "%.0f%% of the ranges between branches do not fit the code; is it the binary "
                     "that was profiled?",
                     percent(counts->invalid_ranges, counts->ranges));
    if (reader->with_stacks && used && !counts->stacks_in_binary)
        warnings_add(
            reader->warnings,
            "no call stack has a frame in the binary, so the contexts are incomplete; some "
            "versions of perf script print frames as file offsets, so pass the perf.data");
}

void sample_summary_report(const struct sample_reader *reader, const struct sample_counts *counts,
                           const struct profile_reach *reach)
{
    struct warnings *notes = reader->notes;
    u64 total = sample_total(counts), used = counts->fates[SAMPLE_USED];
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        used -= MIN(used, reach->losses[loss].weight);
    if (!total)
        return;
    for (size_t i = 0; i < reader->matcher.binaries.count; i++)
        warn_of_mappings(reader, i);
    warn_of_quality(reader, counts);
    const char *unit = reader->exact_count ? "instructions" : "samples";
    reach_warn(reach, unit, reader->warnings);
    warnings_add(notes, "used %" PRIu64 " of %" PRIu64 " %s (%.1f%%)", used, total, unit,
                 percent(used, total));
    for (enum sample_fate fate = SAMPLE_USED + 1; fate < SAMPLE_FATE_COUNT; fate++)
        if (counts->fates[fate])
            warnings_add(notes, "  dropped %" PRIu64 " %s", counts->fates[fate], reasons[fate]);
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        const struct loss_sum *sum = &reach->losses[loss];
        if (sum->weight)
            warnings_add(notes, "  dropped %" PRIu64 " %s%s%s", sum->weight, loss_reason(loss),
                         sum->remedy ? "; " : "", sum->remedy ? sum->remedy : "");
    }
    if (counts->invalid_ranges)
        warnings_add(notes,
                     "  dropped %" PRIu64 " of %" PRIu64 " ranges between branches as invalid",
                     counts->invalid_ranges, counts->ranges);
    if (counts->cut_stacks)
        warnings_add(notes,
                     "  cut %" PRIu64 " call stacks short; build with -fno-omit-frame-pointer",
                     counts->cut_stacks);
    if (counts->full_stacks)
        warnings_add(notes, "  kept the innermost %d frames of %" PRIu64 " call stacks",
                     SCRIPT_MAX_FRAMES, counts->full_stacks);
    if (used && !sample_reader_has_branches(reader))
        warnings_add(notes, "the samples have no branch records, so the profile is flat and has no "
                            "call counts; 'perfloom record -b' gives a better one");
}

static struct error *why_unmapped(const struct sample_reader *reader, size_t index)
{
    const struct profiled_binary *binary = &reader->matcher.binaries.items[index];
    const struct profiled_binary *twin = mapped_twin(&reader->matcher, index);
    if (twin)
        return error_new("--binary names one binary twice, as %s and as %s; its samples count once",
                         twin->path, binary->path);
    if (reader->matcher.settings->kernel)
        return error_remedy(error_new("--kernel was given, but no mmap event maps the kernel"),
                            "record as root, and run perf script with --show-mmap-events");
    return error_remedy(error_new("no mmap event names %s, and no sample is in it", binary->path),
                        reader->has_read_text
                            ? "check --binary, and run perf script with --show-mmap-events"
                            : "check --binary; 'perfloom report --sort dso' lists what ran");
}

struct error *sample_summary_why_none(const struct sample_reader *reader,
                                      const struct sample_counts *counts, size_t index)
{
    const struct profiled_binary *binary = &reader->matcher.binaries.items[index];
    struct binary_sighting sighting = load_matcher_sighting(&reader->matcher, index);
    if (!sighting.is_mapped && sighting.other_build.size)
        return wrong_build(binary, &sighting.other_build);
    if (!sample_total(counts))
        return error_remedy(error_new("the input holds no samples"),
                            "it takes a perf.data, or the output of 'perf script "
                            "--show-mmap-events -F ip,brstack'");
    if (counts->fates[SAMPLE_OF_OTHER_EVENT] == sample_total(counts))
        return error_remedy(error_new("the input holds no samples of the event that was asked for"),
                            "leave --event out, and the others are named");
    if (!sighting.is_mapped)
        return why_unmapped(reader, index);
    if (reader->matcher.settings->pid != NOT_SET)
        return error_new("no sample of process %" PRId64 " is in %s", reader->matcher.settings->pid,
                         binary->path);
    enum sample_fate worst = SAMPLE_ELSEWHERE;
    for (enum sample_fate fate = SAMPLE_USED + 1; fate < SAMPLE_FATE_COUNT; fate++)
        worst = counts->fates[fate] > counts->fates[worst] ? fate : worst;
    bool may_be_offsets = reader->has_read_text && !sample_reader_has_branches(reader);
    return error_remedy(
        error_new("no sample could be used for %s: most are %s", binary->path, reasons[worst]),
        "record a longer run that spends time in it%s",
        may_be_offsets
            ? "; if the text has call stacks, whose frames may be file offsets, print it "
              "with -G or pass the perf.data"
            : "");
}
