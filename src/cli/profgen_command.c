/* perfloom profgen: llvm-profgen's flags, and the checks on how they combine. */
#include <unistd.h>

#include "cli/llvm_flags.h"
#include "cli/terminal.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/model/profile_summary.h"
#include "pgo/profgen.h"

struct profgen_request {
    struct profgen_settings settings;
    const char *data_access_trace;
    text_vec weights;
    bool ignored;
    struct arena arena;
};

static void request_free(struct profgen_request *request)
{
    struct profgen_settings *settings = &request->settings;
    text_vec *lists[] = {&settings->binaries, &settings->debug_binaries,
                         &settings->packages, &settings->sample_files,
                         &request->weights,   &settings->counter_files,
                         &settings->profiles, &settings->disassemble_functions};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        vec_free(lists[i]);
    vec_free(&settings->weights);
    arena_free(&request->arena);
}

#define HEADING(title)                                                                             \
    {                                                                                              \
        .name = title, .kind = LLVM_HEADING                                                        \
    }
#define FLAG(name, kind, field, argument, help)                                                    \
    {                                                                                              \
        name, kind, &settings->field, argument, help, 0, 0                                         \
    }
#define SWITCH(name, field, help) FLAG(name, LLVM_SWITCH, field, NULL, help)
#define FILES(name, field, help) FLAG(name, LLVM_LIST, field, "FILE,...", help)
#define INTEGER(name, field, lowest, highest, help)                                                \
    {                                                                                              \
        name, LLVM_INTEGER, &settings->field, "N", help, lowest, highest                           \
    }
#define LIMIT(name, field, help) INTEGER(name, field, NOT_SET, INT32_MAX, help)
#define COUNT(name, field, help) INTEGER(name, field, 0, UINT32_MAX, help)
#define CUTOFF(name, field, help) INTEGER(name, field, 0, CUTOFF_SCALE - 1, help)

/* clang-format off */
#define INPUT_FLAGS                                                                                \
    HEADING("Input"),                                                                              \
    FILES("binary", binaries, "the programs and libraries (the sampled ones with DWARF)"),         \
    FILES("perfdata|pd", sample_files, "recordings; - is standard input"),                         \
    FILES("perfscript|ps", sample_files, "text from perf script; may be gzip or zstd"),            \
    FILES("unsymbolized-profile|up", counter_files, "counters from --skip-symbolization"),         \
    FILES("llvm-sample-profile", profiles, "existing profiles, to post-process"),                  \
    {"weights", LLVM_LIST, &request->weights, "N,...", "a factor for each input, in their order", 0, 0}, \
    FLAG("event", LLVM_TEXT, event, "NAME", "of several events, the one to use"),                  \
    FILES("debug-binary", debug_binaries, "where each binary's DWARF is"),                         \
    FILES("dwp", packages, "each binary's split DWARF (BINARY.dwp)"),                              \
    COUNT("pid", pid, "use only this process"),                                                    \
    SWITCH("kernel", kernel, "the binary is the Linux kernel"),                                    \
    SWITCH("ignore-stack-samples", ignore_stacks, "make a flat profile from samples with stacks"), \
    SWITCH("use-dwarf-correlation", use_dwarf_correlation, "go by lines although there are probes"), \
    SWITCH("load-function-from-symbol", functions_from_symbols, "with probes: add functions without DWARF (on)"), \
    SWITCH("recover-inlined-contexts", recover_inlined, "find in DWARF which contexts of counters were inlined")

#define OUTPUT_FLAGS                                                                               \
    HEADING("Output"),                                                                             \
    FLAG("output|o", LLVM_TEXT, output, "PATH", "a file, - or a folder for one file per binary"),  \
    FLAG("format", LLVM_CHOICE, format, PROFILE_FORMAT_NAMES, "the first three are LLVM's (extbinary)"), \
    INTEGER("gcov-version", gcov_version, OLDEST_GCOV_VERSION, NEWEST_GCOV_VERSION, "gcc: 2 for 12 to 15, 3 for 16 (the binary's)"), \
    FLAG("linker", LLVM_CHOICE, linker, LINKER_NAMES, "order: who reads it (the binary's, or lld)"), \
    SWITCH("skip-symbolization", skip_symbolization, "write counters by address"),                 \
    SWITCH("use-offset", use_offset, "counters hold offsets, not addresses (on)"),                 \
    SWITCH("use-first-loadable-segment-as-base", offsets_from_first_segment, "offsets count from the first segment"), \
    SWITCH("use-md5", use_md5, "extbinary: hashes in place of names"),                             \
    SWITCH("populate-profile-symbol-list", symbol_list, "extbinary: list all of the binary's functions"), \
    SWITCH("extbinary-write-vtable-type-prof", vtable_flag, NULL),                                 \
    SWITCH("fill-zero-for-all-funcs", fill_zero_for_all, "give counts of 0 to functions that never ran"), \
    SWITCH("update-total-samples", update_totals, "make totals the sum of the body counts"),       \
    SWITCH("trim-cold-profile", trim_cold, "leave out cold functions"),                            \
    SWITCH("mark-all-context-preinlined", mark_preinlined, "flat: have clang inline what the binary had inlined"), \
    CUTOFF("profile-summary-cutoff-hot", hot_cutoff, "the share per million that is hot (990000)"), \
    CUTOFF("profile-summary-cutoff-cold", cold_cutoff, "the share beyond which all is cold (999999)"), \
    INTEGER("profile-summary-hot-count", hot_count, 0, INT64_MAX, "the lowest hot count"),         \
    INTEGER("profile-summary-cold-count", cold_count, 0, INT64_MAX, "the highest cold count"),     \
    FLAG("profile-density-threshold", LLVM_REAL, density_threshold, "X", "warn below this density (50)"), \
    INTEGER("profile-density-cutoff-hot", density_cutoff, 0, CUTOFF_SCALE, "the share that the density is of (990000)")

#define CONTEXT_FLAGS                                                                              \
    HEADING("Calling contexts"),                                                                   \
    LIMIT("compress-recursion", recursion_limit, "the longest cycle to fold (-1: any)"),           \
    LIMIT("csprof-max-context-depth", max_context_depth, "callers to keep (-1: all)"),             \
    LIMIT("csprof-max-unsymbolized-context-depth", max_address_context_depth, "the same before inlining, with probes"), \
    SWITCH("infer-missing-frames", infer_missing_frames, "with probes: put back tail callers (on)"), \
    COUNT("max-search-depth", max_search_depth, "the longest chain of tail calls"),                \
    FLAG("csprof-merge-cold-context", LLVM_TRISTATE, merge_cold, NULL, "merge cold contexts (on without the pre-inliner)"), \
    COUNT("csprof-max-cold-context-depth", cold_context_depth, "frames that cold contexts keep (1)"), \
    SWITCH("gen-cs-nested-profile", nest, "write contexts as nested inlinees (on)"),               \
    SWITCH("generate-merged-base-profiles", merged_base_profiles, "also add nested contexts to their functions"), \
    HEADING("Pre-inliner"),                                                                        \
    SWITCH("csspgo-preinliner", preinline, "keep only the contexts worth inlining (on)"),          \
    SWITCH("use-context-cost-for-preinliner", use_context_cost, "sizes are bytes of code (on)"),   \
    SWITCH("csspgo-replay-preinline", replay_preinline, "inline what the binary had inlined"),     \
    SWITCH("sort-profiled-scc-member", sort_components, "order recursive functions by weight (on)"), \
    COUNT("csspgo-preinliner-multiplier-for-previous-inlining", previous_inlining_multiplier, "favours what was inlined (100)"), \
    COUNT("sample-profile-hot-inline-threshold", hot_inline_threshold, "size limit for hot calls (1500)"), \
    COUNT("sample-profile-cold-inline-threshold", cold_inline_threshold, "size limit for cold calls (0)"), \
    COUNT("sample-profile-inline-growth-limit", growth_limit, "how many times a function may grow (12)"), \
    COUNT("sample-profile-inline-limit-min", size_limit_min, "it may always grow to this (100)"),  \
    COUNT("sample-profile-inline-limit-max", size_limit_max, "it never grows beyond this (50000)")

#define LISTING_FLAGS                                                                              \
    HEADING("Listings"),                                                                           \
    SWITCH("show-disassembly", show_disassembly, "print the instructions, then convert"),          \
    SWITCH("show-disassembly-only", show_disassembly_only, "print the instructions and stop"),     \
    FLAG("disassemble-functions", LLVM_LIST, disassemble_functions, "NAME,...", "only these symbols"), \
    FLAG("x86-asm-syntax", LLVM_CHOICE, syntax, "att|intel", "how to print instructions (att)"),   \
    SWITCH("show-source-locations", show_source_locations, "with their inline stacks"),            \
    SWITCH("show-canonical-fname", show_canonical_names, "without the suffixes of copies"),        \
    SWITCH("show-pseudo-probe", show_probes, "with their probes"),                                 \
    SWITCH("show-mmap-events", show_mmap_events, "print each mapping"),                            \
    SWITCH("show-density", show_density, "print the profile's density"),                           \
    SWITCH("show-detailed-warning", show_detailed_warnings, "name each bad line, range and frame")
/* clang-format on */

static struct error *parse(struct invocation *invocation, struct profgen_request *request,
                           bool *is_done)
{
    struct profgen_settings *settings = &request->settings;
    const struct llvm_flag flags[] = {
        INPUT_FLAGS,
        OUTPUT_FLAGS,
        CONTEXT_FLAGS,
        LISTING_FLAGS,
        {"data-access-perftrace", LLVM_TEXT, &request->data_access_trace, .argument = "FILE"},
        {"color", LLVM_SWITCH, .value = &request->ignored},
        {0},
    };
    return llvm_flags_parse(invocation, flags, &request->arena, is_done);
}

static struct error *check_inputs(const struct profgen_settings *settings)
{
    int kinds = (settings->sample_files.count > 0) + (settings->counter_files.count > 0) +
                (settings->profiles.count > 0);
    if (!kinds)
        return error_usage("the input is missing: pass --perfdata, --perfscript, "
                           "--unsymbolized-profile or --llvm-sample-profile");
    if (kinds > 1)
        return error_usage("samples, --unsymbolized-profile and --llvm-sample-profile cannot be "
                           "used together");
    return settings->output && *settings->output ? NULL : error_usage("--output is missing");
}

static struct error *check(const struct profgen_request *request)
{
    const struct profgen_settings *settings = &request->settings;
    if (request->data_access_trace)
        return error_remedy(error_usage("--data-access-perftrace is not supported"),
                            "use llvm-profgen for vtable profiles");
    if (!settings->binaries.count &&
        (!settings->sample_files.count || settings->kernel || settings->show_disassembly_only))
        return error_usage("--binary is missing; only samples of programs can do without");
    if (settings->event && !settings->sample_files.count)
        return error_usage("--event needs samples: --perfdata or --perfscript");
    if (settings->gcov_version != NOT_SET && settings->format != FORMAT_GCC)
        return error_usage("--gcov-version needs --format=gcc");
    if (settings->linker != NOT_SET && settings->format != FORMAT_ORDER)
        return error_usage("--linker needs --format=order");
    if (MAX(settings->debug_binaries.count, settings->packages.count) > settings->binaries.count)
        return error_usage(
            "--debug-binary and --dwp take one file for each --binary, in its order");
    if (settings->show_source_locations && !settings->show_disassembly &&
        !settings->show_disassembly_only)
        return error_usage("--show-source-locations needs --show-disassembly or "
                           "--show-disassembly-only");
    return settings->show_disassembly_only ? NULL : check_inputs(settings);
}

static struct error *parse_weights(struct profgen_request *request)
{
    struct profgen_settings *settings = &request->settings;
    size_t input_count =
        settings->sample_files.count + settings->counter_files.count + settings->profiles.count;
    if (request->weights.count && request->weights.count != input_count)
        return error_usage("--weights takes one number for each input: %zu, not %zu", input_count,
                           request->weights.count);
    vec_for_each (text, &request->weights) {
        i64 weight;
        TRY(error_remedy(llvm_flags_integer("--weights", *text, 1, UINT32_MAX, &weight),
                         "for a half, give the other inputs 2"));
        TRY(vec_push(&settings->weights, (u64)weight));
    }
    return NULL;
}

static void print_note(void *context, const char *message)
{
    (void)context;
    say("%s", message);
}

/* A progress bar would get in their way. */
static bool prints_results(const struct profgen_settings *settings)
{
    return settings->show_disassembly || settings->show_disassembly_only || settings->show_probes ||
           settings->show_mmap_events || settings->show_density || same_text(settings->output, "-");
}

static struct error *run(struct invocation *invocation)
{
    SCOPED(request_free) struct profgen_request request = {.settings = profgen_default_settings()};
    bool is_done = false;
    TRY(parse(invocation, &request, &is_done));
    if (is_done)
        return NULL;
    TRY(check(&request));
    TRY(parse_weights(&request));
    if (request.settings.use_md5 && request.settings.format != FORMAT_EXTBINARY)
        warnings_add(invocation->warnings, "--use-md5 is ignored: it needs --format=extbinary");
    invocation->terminal->has_output = prints_results(&request.settings);
    SCOPED(warnings_free) struct warnings notes = {.emit = print_note};
    AUTO_OUTPUT struct output listing = output_to_fd(STDOUT_FILENO, "standard output");
    struct error *error = profgen_run(&request.settings, &listing, invocation->warnings, &notes);
    return error_first(error, output_finish(&listing));
}

const struct command profgen_command = {
    .name = "profgen",
    .rank = 80,
    .summary = "Turn samples into a profile for a compiler, a linker or BOLT",
    .usage = "[--binary=FILE] (--perfdata|--perfscript|--unsymbolized-profile)=FILE --output=PATH",
    .description =
        "It takes llvm-profgen's flags, with one dash or two, and writes the same profiles.\n"
        "Switch a flag off with =0. Lists may be repeated or joined by commas.\n",
    .examples = "  perfloom record -b -- ./app\n"
                "  perfloom profgen --binary=app --perfdata=perf.data --output=app.prof\n"
                "  clang -O2 -g -fprofile-sample-use=app.prof app.c -o app\n",
    .run = run,
};
