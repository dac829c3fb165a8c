#include <stdio.h>

#include "cli/options.h"
#include "record/trace/trace.h"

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

static struct error *run_trace(struct invocation *invocation)
{
    struct trace_options options = {.path = "perf.data", .report = print_summary};
    u64 last = NOT_GIVEN;
    const struct option_spec flags[] = {
        {'o', "output", OPTION_TEXT, &options.path, "FILE", "where to write (perf.data)"},
        TARGET_PID_OPTION(&options.pid),
        {0, "backend", OPTION_CHOICE, &options.method, "auto|pt|translate|step",
         "Intel PT hardware, a code cache, or single-stepping"},
        {0, "last", OPTION_SIZE, &last, "SIZE",
         "keep only the end of each thread's trace, such as 4M"},
        {0, "stop-at", OPTION_TEXT, &options.stop_at, "SYMBOL",
         "end the trace when this function is reached"},
        {'q', "quiet", OPTION_FLAG, &options.is_quiet, NULL, "print no summary"},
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
        return error_usage("--stop-at takes the name of a function");
    options.last = last == NOT_GIVEN ? 0 : MAX(last, LEAST_RING_SIZE);
    options.command = command.items;
    options.context = &options;
    return trace_run(&options, invocation->warnings, &invocation->exit_status);
}

const struct command trace_command = {
    .name = "trace",
    .rank = 85,
    .summary = "Record every instruction that runs, with or without Intel PT",
    .usage = "[FLAGS] (-p PID | -- COMMAND...)",
    .description = "Follows threads, forks and exec, until the program ends or crashes, reaches\n"
                   "--stop-at, or you press Ctrl-C. Read the trace with 'perfloom history'.\n",
    .examples = "  perfloom trace --last 4M -- ./crashes\n"
                "  perfloom trace --stop-at report_timeout --last 16M -p 1234\n",
    .run = run_trace,
};
