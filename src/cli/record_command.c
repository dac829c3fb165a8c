#include <limits.h>

#include "cli/options.h"
#include "record/record.h"

enum {
    DEFAULT_FREQUENCY = 4000,
    DEFAULT_STACK_SIZE = 8192,
    LARGEST_STACK_SIZE = 65528, /* a record's size has 16 bits */
};

static struct error *parse_call_graph(const char *text, struct sampler_options *sampling)
{
    int method;
    size_t length = strcspn(text, ",");
    TRY(options_choose("--call-graph", "none|fp|dwarf", text, length, &method));
    sampling->call_graph = (enum call_graph)method;
    if (!text[length])
        return NULL;
    char *end;
    u64 size = strtoull(text + length + 1, &end, 10);
    if (method != CALL_GRAPH_DWARF || *end || !size || size > LARGEST_STACK_SIZE)
        return error_usage("--call-graph takes fp, dwarf or dwarf,SIZE with a SIZE of 1 to %d",
                           LARGEST_STACK_SIZE);
    sampling->stack_size = (u32)align_up(size, sizeof(u64));
    return NULL;
}

static struct error *check_rates(const struct sampler_options *sampling)
{
    if (!sampling->frequency)
        return error_usage("--freq must be above 0");
    if (sampling->ring_pages & (sampling->ring_pages - 1))
        return error_usage("--mmap-pages must be a power of two");
    return NULL;
}

static void print_summary(const char *path, const struct record_result *result, bool is_quiet,
                          struct warnings *warnings)
{
    const struct recording_summary *summary = &result->summary;
    if (summary->lost)
        warnings_add(warnings,
                     "lost %" PRIu64 " samples (%.1f%%) because a buffer was full; lower -F or "
                     "raise -m",
                     summary->lost, 100.0 * summary->lost / (summary->lost + summary->samples));
    if (summary->throttles)
        warnings_add(warnings, "the kernel paused sampling %" PRIu64 " times; lower -F",
                     summary->throttles);
    if (!is_quiet)
        say("wrote %" PRIu64 " samples of %s to %s (%.1f MB%s)", summary->samples,
            result->event_name, path, summary->size / 1e6,
            summary->jit_files ? ", with the JIT's symbols" : "");
}

static struct error *run_record(struct invocation *invocation)
{
    struct record_options options = {
        .path = "perf.data",
        .sampling = {.frequency = DEFAULT_FREQUENCY, .stack_size = DEFAULT_STACK_SIZE}};
    struct sampler_options *sampling = &options.sampling;
    SCOPED(option_words_free) struct option_words events = {0};
    const char *call_graph = NULL;
    bool wants_stacks = false, is_quiet = false;
    int clock;
    u64 pid = 0;
    const struct option_spec flags[] = {
        {'o', "output", OPTION_TEXT, &options.path, "FILE", "where to write (perf.data)"},
        {'p', "pid", OPTION_NUMBER, &pid, "PID", "a running process, until Ctrl-C or COMMAND ends"},
        {'e', "event", OPTION_WORDS, &events, "EVENTS", "cycles, or cpu-clock without a PMU"},
        {'F', "freq", OPTION_NUMBER, &sampling->frequency, "HZ", "samples a second (4000)"},
        {'c', "count", OPTION_NUMBER, &sampling->period, "N", "sample every Nth event instead"},
        {'g', "stacks", OPTION_FLAG, &wants_stacks, NULL, "the same as --call-graph fp"},
        {0, "call-graph", OPTION_TEXT, &call_graph, "fp|dwarf[,SIZE]",
         "follow frame pointers, or copy SIZE bytes of stack (8192)"},
        {'m', "mmap-pages", OPTION_NUMBER, &sampling->ring_pages, "N", "buffer pages for each CPU"},
        {'q', "quiet", OPTION_FLAG, &is_quiet, NULL, "print no summary"},
        {'k', "clockid", OPTION_CHOICE, &clock, "1|mono|monotonic|CLOCK_MONOTONIC", NULL},
        {0},
    };
    struct operands command;
    TRY(options_parse(invocation, OPTION_TABLES(flags), OPERANDS_COMMAND, &command));
    if (command.helped)
        return NULL;
    if ((!command.count && !pid) || pid > INT_MAX)
        return error_usage("name a command to run, or a process with -p");
    sampling->call_graph = wants_stacks ? CALL_GRAPH_FP : CALL_GRAPH_NONE;
    if (call_graph)
        TRY(parse_call_graph(call_graph, sampling));
    TRY(check_rates(sampling));
    sampling->events = events.words;
    options.pid = (pid_t)pid;
    options.command = command.items;

    struct record_result result;
    TRY(record_run(&options, invocation->warnings, &result));
    print_summary(options.path, &result, is_quiet, invocation->warnings);
    invocation->exit_status = result.exit_status;
    return NULL;
}

const struct command record_command = {
    .name = "record",
    .rank = 10,
    .summary = "Sample a command or a running process into perf.data",
    .usage = "[FLAGS] (-p PID | -- COMMAND...)",
    .description =
        "Follows threads, forks and exec. The recording keeps the jitdumps and perf maps\n"
        "of the JITs that ran, so it needs no further step.\n",
    .examples = "  perfloom record -g -- node --perf-prof app.js\n"
                "  perfloom record --call-graph dwarf -p 1234 -- sleep 10\n",
    .run = run_record,
};
