#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/options.h"
#include "record/trace/trace.h"
#include "record/trace/value_trace.h"

enum { LEAST_RING_SIZE = 16 << 10 };

static void print_summary(void *context, const struct trace_summary *summary)
{
    static const char *const methods[] = {
        [TRACE_BY_PT] = "pt", [TRACE_BY_TRANSLATE] = "translate", [TRACE_BY_STEP] = "step"};
    const struct trace_options *options = context;
    if (options->is_quiet)
        return;
    char instructions[64] = "";
    if (summary->method != TRACE_BY_PT)
        snprintf(instructions, sizeof instructions, "%" PRIu64 " instructions of ",
                 summary->instructions);
    say("traced %s%u thread%s%s%s with the %s back end; wrote %s%s (%.1f MB)", instructions,
        summary->threads, summary->threads == 1 ? "" : "s", summary->reached_stop ? " up to " : "",
        summary->reached_stop ? options->stop_at : "", methods[summary->method],
        options->last ? "the end to " : "", options->path, (double)summary->size / 1e6);
    if (summary->native_processes)
        say("%" PRIu64 " process%s ran natively, and that part is not in the trace",
            summary->native_processes, summary->native_processes == 1 ? "" : "es");
}

static void print_value_summary(void *context, const struct value_trace_summary *summary)
{
    const struct trace_options *options = context;
    const struct recorder_summary *run = &summary->run;
    if (options->is_quiet)
        return;
    char pause[64] = "";
    if (options->pid)
        snprintf(pause, sizeof pause, ", after a pause of %.0f ms",
                 (double)run->pause_ns / NS_PER_MS);
    say("recorded %" PRIu64 " thread%s of %" PRIu64
        " process%s with values%s; wrote %s%s (%.1f MB)",
        run->threads, run->threads == 1 ? "" : "s", run->processes, run->processes == 1 ? "" : "es",
        pause, summary->has_lost_start ? "the end to " : "", options->path,
        (double)summary->size / 1e6);
}

static struct error *trace_values(struct invocation *invocation, struct trace_options *options,
                                  const char *seed, bool audits)
{
    if (options->stop_at ||
        (options->method != TRACE_BY_BEST && options->method != TRACE_BY_TRANSLATE))
        return error_usage("--values runs the whole program in the code cache: leave out %s",
                           options->stop_at ? "--stop-at" : "--backend");
    struct value_trace_options values = {.path = options->path,
                                         .pid = options->pid,
                                         .command = options->command,
                                         .signals = options->signals,
                                         .last = options->last,
                                         .is_chaotic = seed != NULL,
                                         .audits = audits,
                                         .report = print_value_summary,
                                         .context = options};
    if (seed && *seed) {
        char *end;
        errno = 0;
        values.seed = strtoull(seed, &end, 10);
        if (*end || errno || !isdigit((unsigned char)*seed))
            return error_usage("--chaos takes a whole number as its seed, such as --chaos=7");
    } else if (seed) {
        values.seed = (u32)hash_pair(clock_now(), 0);
        if (!options->is_quiet)
            say("the turns are those of --chaos=%" PRIu64, values.seed);
    }
    return value_trace_run(&values, invocation->warnings, &invocation->exit_status);
}

static struct error *run_trace(struct invocation *invocation)
{
    struct trace_options options = {.path = "perf.data", .report = print_summary};
    u64 last = NOT_GIVEN;
    bool has_values = false, audits = false;
    const char *seed = NULL;
    const struct option_spec flags[] = {
        OUTPUT_OPTION(&options.path, "perf.data"),
        TARGET_PID_OPTION(&options.pid),
        {0, "backend", OPTION_CHOICE, &options.method, "auto|pt|translate|step",
         "Intel PT hardware, a code cache, or single-stepping"},
        {0, "last", OPTION_SIZE, &last, "SIZE",
         "keep only the end of each thread's trace, such as 4M"},
        {0, "stop-at", OPTION_TEXT, &options.stop_at, "PLACE",
         "end the trace at a function, a FILE:LINE or a signal, such as SIGUSR1"},
        {0, "values", OPTION_FLAG, &has_values, NULL, "record all that 'perfloom replay' needs"},
        {0, "chaos", OPTION_JOINED, &seed, "SEED",
         "with --values: vary the turns of threads, to bring races out"},
        {0, "audit", OPTION_FLAG, &audits, NULL, NULL},
        QUIET_OPTION(&options.is_quiet),
        {0},
    };
    struct operands command;
    TRY(options_parse(invocation, OPTION_TABLES(flags), OPERANDS_COMMAND, &command));
    if (command.helped)
        return NULL;
    TRY(options_require_target(&command, options.pid));
    if (!last)
        return error_usage("--last takes a size in bytes, such as 64K or 4M");
    if (options.stop_at && !*options.stop_at)
        return error_usage("--stop-at takes a function, a FILE:LINE or a signal");
    options.last = last == NOT_GIVEN ? 0 : MAX(last, LEAST_RING_SIZE);
    options.command = command.items;
    options.signals = &invocation->signals;
    options.context = &options;
    if (has_values)
        return trace_values(invocation, &options, seed, audits);
    if (seed || audits)
        return error_usage("--%s goes with --values", seed ? "chaos" : "audit");
    return trace_run(&options, invocation->warnings, &invocation->exit_status);
}

const struct command trace_command = {
    .name = "trace",
    .rank = 85,
    .summary = "Record every instruction that runs, with or without Intel PT",
    .usage = "[FLAGS] (-p PID | -- COMMAND...)",
    .description = "Follows threads, forks and exec, until the program ends or crashes, reaches\n"
                   "--stop-at, or you press Ctrl-C. Read the trace with 'perfloom history'.\n"
                   "With --values, threads take turns, and 'perfloom replay' repeats the run.\n",
    .examples = "  perfloom trace --last 4M -- ./crashes\n"
                "  perfloom trace --stop-at report_timeout --last 16M -p 1234\n"
                "  perfloom trace --values --chaos -- ./flaky-test\n",
    .run = run_trace,
};
