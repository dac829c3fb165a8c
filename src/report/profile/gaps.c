#include "report/profile/gaps.h"

#include "base/escape.h"

enum { MOST_CAUSES_SHOWN = 8 };

static const struct gap_description descriptions[] = {
    [GAP_NO_SYMBOL] = {"no-symbol", "no symbol covers the address",
                       "install its debug symbols, or do not strip it"},
    [GAP_UNMAPPED] = {"unmapped", "the recording has no mapping for the address",
                      "if records were lost, use a larger -m"},
    [GAP_FILE_MISSING] = {"file-missing", "the file is missing or is no readable ELF file",
                          "say where the machine's files are with --sysroot"},
    [GAP_FILE_CHANGED] = {"file-changed", "the file is now another build",
                          "record again, or put the old build under a --sysroot"},
    [GAP_FILE_UNVERIFIED] = {"file-unverified",
                             "it was recorded on another machine, without a build id",
                             "name that machine's files with --sysroot, or / for this one's"},
    [GAP_KERNEL_HIDDEN] = {"kernel-hidden", "that kernel's symbols are hidden or not here",
                           "record with perfloom as root, or set kernel.kptr_restrict=0"},
    [GAP_GUEST] = {"guest", "the sample is from a guest or the hypervisor",
                   "record inside the guest"},
    [GAP_JIT_SILENT] = {"jit-silent", "the JIT wrote no jitdump and no perf map",
                        "turn that on (node --perf-prof), or record an LLVM JIT with --gdb-jit"},
    [GAP_JIT_FILE_MISSING] = {"jit-file-missing", "the JIT's dump is gone or unreadable",
                              "name its folder with --jit-dir, or record with perfloom"},
    [GAP_JIT_UNDESCRIBED] = {"jit-undescribed", "the JIT did not describe this code",
                             "'perfloom doctor -i FILE' looks for the reason"},
    [GAP_JIT_AMBIGUOUS] = {"jit-ambiguous",
                           "several functions had the address, and no times tell them apart",
                           "use a jitdump, and record with perfloom or 'perf record -k 1'"},
};

const struct gap_description *gap_describe(enum name_gap gap)
{
    return &descriptions[gap];
}

static int compare_counts(const void *a, const void *b)
{
    const struct gap_count *left = a, *right = b;
    return left->samples != right->samples ? COMPARE(right->samples, left->samples)
                                           : strcmp(left->module, right->module);
}

static struct error *count_gap(struct gap_summary *summary, struct map *positions,
                               const struct module *module, u64 samples)
{
    const struct map_entry *entry;
    TRY_ALLOC(entry =
                  map_get(positions, hash_bytes(module->path, strlen(module->path)), module->gap));
    size_t position = (size_t)(entry - positions->entries.items);
    if (position == summary->counts.count)
        TRY(vec_push(&summary->counts, (struct gap_count){module->gap, module->path, 0}));
    summary->counts.items[position].samples += samples;
    summary->unnamed += samples;
    return NULL;
}

struct error *gap_summary_make(const struct profile *profile, struct gap_summary *summary)
{
    SCOPED(map_free) struct map positions = {0};
    vec_for_each (node, &profile->nodes) {
        summary->samples += node->self.samples;
        if (node->self.samples &&
            !profile->functions.items[profile_site_frames(profile, node->site)->function].is_named)
            TRY(count_gap(summary, &positions, profile->sites.items[node->site].place.module,
                          node->self.samples));
    }
    vec_sort(&summary->counts, compare_counts);
    return NULL;
}

void gap_summary_free(struct gap_summary *summary)
{
    vec_free(&summary->counts);
}

bool gaps_cut_stacks(const struct profile *profile)
{
    return profile->stack_ends[STACK_COPY_TOO_SHORT] || profile->stack_ends[STACK_PAGE_ABSENT] ||
           profile->stack_ends[STACK_NO_RULE];
}

static void write_stack_ends(const struct profile *profile, double percent, struct output *output)
{
    u64 too_short = profile->stack_ends[STACK_COPY_TOO_SHORT];
    u64 absent = profile->stack_ends[STACK_PAGE_ABSENT];
    u64 no_rule = profile->stack_ends[STACK_NO_RULE];
    if (too_short)
        output_printf(output,
                      "%.2f%% of the stacks are deeper than their copy; record with a larger "
                      "--call-graph dwarf,SIZE.\n",
                      too_short * percent);
    if (absent)
        output_printf(output,
                      "%.2f%% of the stacks were copied only up to a page that was untouched or "
                      "swapped out; frame pointers and -g get past it.\n",
                      absent * percent);
    if (no_rule)
        output_printf(output,
                      "%.2f%% of the stacks end in code without usable unwind information.\n",
                      no_rule * percent);
}

struct error *gaps_write_text(const struct profile *profile, struct output *output)
{
    SCOPED(gap_summary_free) struct gap_summary summary = {0};
    TRY(gap_summary_make(profile, &summary));
    double percent = summary.samples ? 100.0 / summary.samples : 0;
    write_stack_ends(profile, percent, output);
    output_printf(output, "%.2f%% of the %s have no name (%" PRIu64 " of %" PRIu64 ")%s\n",
                  summary.unnamed * percent,
                  profile->options.counts_branches ? "branch targets" : "samples", summary.unnamed,
                  summary.samples, summary.unnamed ? ":" : ".");
    u64 left = summary.unnamed;
    for (size_t i = 0; i < MIN(summary.counts.count, (size_t)MOST_CAUSES_SHOWN); i++) {
        const struct gap_count *count = &summary.counts.items[i];
        output_printf(output, "%7.2f%%  ", count->samples * percent);
        output_escaped(output, count->module, NULL);
        output_printf(output, ": %s; %s\n", gap_describe(count->gap)->cause,
                      gap_describe(count->gap)->remedy);
        left -= count->samples;
    }
    if (left)
        output_printf(output, "%7.2f%%  in %zu more modules; --format json lists all\n",
                      left * percent, summary.counts.count - MOST_CAUSES_SHOWN);
    return NULL;
}
