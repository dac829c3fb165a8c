#include "cli/reading_flags.h"
#include "cli/terminal.h"
#include "report/export/script.h"

/* As in perf, a list of +FIELD and -FIELD changes the default, and a plain list replaces it. */
static struct error *parse_fields(const text_vec *words, struct script_options *options)
{
    bool replaces = false;
    unsigned removed = 0;
    vec_for_each (word, words) {
        bool has_sign = **word == '+' || **word == '-';
        int bit;
        TRY(options_choose("a field", SCRIPT_FIELD_NAMES, *word + has_sign,
                           strlen(*word + has_sign), &bit));
        *(**word == '-' ? &removed : &options->demanded_fields) |= 1U << bit;
        replaces |= !has_sign;
    }
    options->fields = ((replaces ? 0 : FIELDS_DEFAULT) | options->demanded_fields) & ~removed;
    if (!(options->fields & FIELD_IP) && (options->demanded_fields & (FIELD_SYM | FIELD_SRCLINE)))
        return error_remedy(error_usage("sym and srcline describe an address"), "add ip to -F");
    return NULL;
}

static struct error *run_script(struct invocation *invocation)
{
    const char *path = "perf.data";
    struct script_options options = {0};
    bool ignored;
    SCOPED(option_words_free) struct option_words fields = {0};
    SCOPED(reading_flags_free) struct reading_flags reading = {0};
    const struct option_spec flags[] = {
        {'i', "input", OPTION_TEXT, &path, "FILE",
         "the recording (perf.data), or - for standard input"},
        {'F', "fields", OPTION_WORDS, &fields, "FIELDS",
         "what to print; +FIELD and -FIELD change the default"},
        {'G', "hide-call-graph", OPTION_FLAG, &options.hides_stacks, NULL,
         "one line for each sample"},
        {0, "show-mmap-events", OPTION_FLAG, &options.shows_mmaps, NULL, "print mappings too"},
        {0, "show-task-events", OPTION_FLAG, &options.shows_tasks, NULL,
         "print forks, execs, new names and exits too"},
        {0, "show-jit-events", OPTION_FLAG, &options.shows_jit_changes, NULL,
         "print when JIT code was compiled, changed and freed"},
        {0, "no-inline", OPTION_FLAG, &options.hides_inlined, NULL, "leave inlined frames out"},
        {0, "ns", OPTION_FLAG, &options.shows_nanoseconds, NULL, "times in nanoseconds"},
        {0, "full-source-path", OPTION_FLAG, &options.shows_full_paths, NULL, "for srcline"},
        {0, "itrace", OPTION_FLAG, &ignored, NULL, NULL},
        {0},
    };
    struct operands operands;
    TRY(options_parse(invocation, OPTION_TABLES(flags, reading_flags_table(&reading)),
                      OPERANDS_NONE, &operands));
    if (operands.helped)
        return NULL;
    TRY(reading_flags_finish(&reading));
    TRY(parse_fields(&fields.words, &options));

    OWNED(input) input = NULL;
    TRY(input_open(path, &reading.options, invocation->warnings, &input));
    AUTO_OUTPUT struct output output = {0};
    TRY(terminal_open_output(invocation->terminal, NULL, &output, NULL));
    TRY(script_write(input, &options, &output));
    return output_finish(&output);
}

const struct command script_command = {
    .name = "script",
    .rank = 30,
    .summary = "Print each sample, in the text form of perf script",
    .usage = "[FLAGS]",
    .description =
        "Fields: comm, pid, tid, cpu, time, period, event, ip, sym, symoff, dso, srcline\n"
        "and brstack.\n",
    .examples = "  perfloom script -F tid,time,ip,sym,srcline\n"
                "  perfloom script -F ip,brstack --show-mmap-events\n",
    .run = run_script,
};
