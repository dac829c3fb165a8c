#include "pgo/check/profile_check.h"

#include "base/escape.h"
#include "base/finding.h"
#include "pgo/check/build_advice.h"
#include "pgo/check/profile_match.h"
#include "pgo/model/profile_summary.h"

struct checked_profile {
    struct sample_profile profile;
    struct profile_origin origin;
    struct line_weights weights;
};

struct checkup {
    const struct profile_check_options *options;
    struct profgen_settings settings;
    struct name_table names;
    struct checked_profile own, other;
    struct binary_list binaries;
    struct profile_match match;
    struct build_advice advice;
    double density, overlap;
    struct output *output;
    size_t finding_count;
    struct arena texts;
};

static void checked_profile_free(struct checked_profile *checked)
{
    line_weights_free(&checked->weights);
    sample_profile_free(&checked->profile);
}

static void checkup_free(struct checkup *checkup)
{
    binary_list_close(&checkup->binaries);
    checked_profile_free(&checkup->own);
    checked_profile_free(&checkup->other);
    build_advice_free(&checkup->advice);
    name_table_free(&checkup->names);
    arena_free(&checkup->texts);
}

/* What its counts are attached to. */
static const char *places_of(const struct checked_profile *checked)
{
    if (checked->origin.format == FORMAT_BOLT)
        return checked->origin.bolt.lacks_branches ? "addresses" : "edges";
    return checked->profile.has_probes ? "probes" : "lines";
}

static const char *reader_of(const struct checked_profile *checked)
{
    if (checked->origin.format == FORMAT_BOLT)
        return "BOLT";
    return checked->origin.format == FORMAT_GCC ? "gcc" : "LLVM";
}

static struct error *load(struct checkup *checkup, const char *path,
                          struct checked_profile *checked)
{
    checked->profile.names = &checkup->names;
    struct error *error = sample_profile_read(&checked->profile, path, &checked->origin);
    if (error && checked->origin.format == FORMAT_TEXT)
        return error_remedy(error, "this checks sample profiles for LLVM, gcc and BOLT, as "
                                   "'perfloom profgen' writes them");
    TRY(error);
    return line_weights_build(&checked->weights, &checked->profile,
                              same_text(places_of(checked), "lines"));
}

static struct error *open_binaries(struct checkup *checkup, struct warnings *warnings)
{
    struct profgen_settings *settings = &checkup->settings;
    *settings = profgen_default_settings();
    settings->binaries = checkup->options->binaries;
    settings->format = (int)checkup->own.origin.format;
    settings->use_dwarf_correlation = !checkup->own.profile.has_probes;
    struct binary_list *binaries = &checkup->binaries;
    TRY_ALLOC(binaries->items = calloc(settings->binaries.count, sizeof *binaries->items));
    while (binaries->count < settings->binaries.count) {
        struct profiled_binary *binary = &binaries->items[binaries->count++];
        TRY(profiled_binary_open(binary, settings, binaries->count - 1, &checkup->names, warnings));
        if (settings_go_by_symbols(settings))
            continue;
        TRY(profiled_binary_describe(binary));
        TRY(profiled_binary_read_probes(binary, false));
    }
    return NULL;
}

static struct error *compare(struct checkup *checkup)
{
    const struct profile_check_options *options = checkup->options;
    const struct checked_profile *own = &checkup->own, *other = &checkup->other;
    TRY(load(checkup, options->against, &checkup->other));
    if (other->weights.total > 0 && (!same_text(reader_of(own), reader_of(other)) ||
                                     !same_text(places_of(own), places_of(other))))
        return error_remedy(
            error_new("%s is for %s and goes by %s, but %s is for %s and goes by %s",
                      options->profile, reader_of(own), places_of(own), options->against,
                      reader_of(other), places_of(other)),
            "--against takes a profile of the same kind");
    checkup->overlap = line_weights_overlap(&own->weights, &other->weights);
    return NULL;
}

static struct error *measure(struct checkup *checkup)
{
    struct checked_profile *own = &checkup->own;
    TRY(profile_match(&own->profile, &own->origin, &own->weights, checkup->binaries,
                      &checkup->match));
    for (size_t i = 0; i < checkup->binaries.count; i++)
        TRY(build_advice_add(&checkup->advice, &checkup->binaries.items[i], &own->profile,
                             &own->origin, &own->weights));
    TRY(profile_density(&own->profile, checkup->settings.density_cutoff, &checkup->density));
    return checkup->options->against ? compare(checkup) : NULL;
}

/* `evidence` is NULL when memory ran out. */
static struct error *write_finding(struct checkup *checkup, struct finding_text finding,
                                   const char *subject, const char *evidence)
{
    TRY_ALLOC(evidence);
    checkup->finding_count += !finding.is_note;
    finding_write(checkup->output, &finding, subject, evidence, 0);
    return NULL;
}

static double percent_of(const struct checkup *checkup, double weight)
{
    return 100 * weight / checkup->own.weights.total;
}

static double percent_without(const struct checkup *checkup, double weight)
{
    return MAX(100 - percent_of(checkup, weight), 0.0);
}

static void write_figures(const struct checkup *checkup)
{
    const struct profile_check_options *options = checkup->options;
    const struct profile_match *match = &checkup->match;
    struct output *output = checkup->output;
    output_escaped(output, options->profile, NULL);
    output_printf(output, ": a profile for %s, by %s, of %zu function%s\n",
                  reader_of(&checkup->own), places_of(&checkup->own),
                  checkup->own.weights.details.count,
                  checkup->own.weights.details.count == 1 ? "" : "s");
    output_printf(output, "  functions %8.1f%% of its weight matches (at least %" PRIu64 "%%)\n",
                  percent_without(checkup, match->missing.weight), options->least_match);
    output_printf(output, "  %-9s %8.1f%% of its weight matches (at least %" PRIu64 "%%)\n",
                  places_of(&checkup->own),
                  percent_without(checkup, match->missing.weight + match->moved.weight),
                  options->least_match);
    output_printf(output, "  density   %8.1f  (at least %" PRIu64 ")\n", checkup->density,
                  options->least_density);
    if (options->against) {
        output_printf(output, "  overlap   %8.1f%% with ", 100 * checkup->overlap);
        output_escaped(output, options->against, NULL);
        output_printf(output, " (at least %" PRIu64 "%%)\n", options->least_overlap);
    }
    output_char(output, '\n');
}

static struct error *write_mismatch(struct checkup *checkup, struct finding_text finding,
                                    const struct mismatch *mismatch)
{
    return write_finding(checkup, finding, checkup->options->profile,
                         arena_printf(&checkup->texts,
                                      "%.1f%% of its weight, and %.1f%% in %s alone",
                                      percent_of(checkup, mismatch->weight),
                                      percent_of(checkup, (double)mismatch->heaviest),
                                      name_text(&checkup->names, mismatch->name)));
}

static struct error *write_mismatches(struct checkup *checkup)
{
    struct finding_text missing = {
        "profile-functions", "the profile counts functions that the binary does not have",
        "those counts are ignored, and what replaced the functions is taken to be cold",
        .remedy = "record this build again; if the profile covers several binaries, give --binary "
                  "for each"};
    static const struct finding_text moved = {
        "profile-stale", "functions have changed since the profile was made",
        "their counts are ignored, or go to the wrong blocks", .remedy = "record this build again"};
    const struct profile_match *match = &checkup->match;
    double least = (double)checkup->options->least_match;
    if (percent_without(checkup, match->missing.weight + match->moved.weight) >= least)
        return NULL;
    if (match->missing.weight &&
        strstr(name_text(&checkup->names, match->missing.name), ".__uniq."))
        missing.remedy = "give clang each source file by the same path as in the recorded build, "
                         "since -funique-internal-linkage-names puts a hash of it in the names; "
                         "or record this build again";
    bool lacks_functions = percent_without(checkup, match->missing.weight) < least;
    if (lacks_functions || match->missing.weight > match->moved.weight)
        TRY(write_mismatch(checkup, missing, &match->missing));
    if (percent_without(checkup, match->moved.weight) < least ||
        (!lacks_functions && match->moved.weight >= match->missing.weight))
        TRY(write_mismatch(checkup, moved, &match->moved));
    return NULL;
}

static struct error *write_findings(struct checkup *checkup)
{
    static const struct finding_text sparse = {
        "profile-density", "the profile has too few samples",
        "chance decides which blocks of the hot functions look cold",
        .remedy = "record for longer, or with a higher -F, or add more recordings up; if the "
                  "counts are exact, which a profile does not say, pass --min-density=0"};
    static const struct finding_text different = {
        "profile-overlap", "the two profiles put their weight in different places",
        "a build that is tuned for one is not tuned for the other",
        .remedy =
            "see whether the training or the code has changed; if both runs matter, add them up"};
    const struct profile_check_options *options = checkup->options;
    vec_for_each (advice, &checkup->advice.list) {
        struct finding_text finding = {
            "profile-flag", "the binary was built without a flag that profiles need",
            "a part of the profile is lost or blurred", advice->remedy, advice->is_note};
        if (advice->is_about_compiler)
            finding = (struct finding_text){
                "profile-reader", "the profile is not for the tool that builds this binary",
                "the tool refuses it", .remedy = advice->remedy};
        TRY(write_finding(checkup, finding, advice->path, advice->evidence));
    }
    TRY(write_mismatches(checkup));
    if (checkup->density < (double)options->least_density)
        TRY(write_finding(checkup, sparse, options->profile,
                          arena_printf(&checkup->texts, "it needs %.1f times as many",
                                       (double)options->least_density / checkup->density)));
    if (options->against && 100 * checkup->overlap < (double)options->least_overlap - 1e-6)
        TRY(write_finding(checkup, different, options->against,
                          arena_printf(&checkup->texts, "they share %.1f%% of their weight",
                                       100 * checkup->overlap)));
    return NULL;
}

struct error *profile_check(const struct profile_check_options *options, struct warnings *warnings,
                            struct output *output, size_t *finding_count)
{
    static const struct finding_text empty = {
        "profile-empty", "the profile counts nothing", "all code is taken to be cold, or unknown",
        .remedy = "make it again, and read what 'perfloom profgen' says"};
    SCOPED(checkup_free) struct checkup checkup = {options, .output = output};
    TRY(load(&checkup, options->profile, &checkup.own));
    TRY(open_binaries(&checkup, warnings));
    if (checkup.own.weights.total > 0) {
        TRY(measure(&checkup));
        write_figures(&checkup);
        TRY(write_findings(&checkup));
    } else {
        TRY(write_finding(&checkup, empty, options->profile, "no line has a count above 0"));
    }
    *finding_count = checkup.finding_count;
    finding_write_count(output, *finding_count);
    return NULL;
}
