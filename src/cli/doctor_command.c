#include "cli/profile_check_flags.h"
#include "cli/reading_flags.h"
#include "cli/terminal.h"
#include "history/decode/packets.h"
#include "report/doctor/examine.h"
#include "report/doctor/host_check.h"

static struct error *run_doctor(struct invocation *invocation)
{
    const char *path = NULL;
    bool lists = false;
    SCOPED(reading_flags_free) struct reading_flags reading = {0};
    SCOPED(profile_check_flags_free) struct profile_check_flags check = {0};
    const struct option_spec flags[] = {
        {'i', "input", OPTION_TEXT, &path, "FILE", "a recording, a jitdump or a perf map"},
        {0, "list", OPTION_FLAG, &lists, NULL, "print the records of its dumps and maps first"},
        {0},
    };
    struct operands operands;
    TRY(options_parse(
        invocation,
        OPTION_TABLES(flags, profile_check_flags_table(&check), reading_flags_table(&reading)),
        OPERANDS_NONE, &operands));
    if (operands.helped)
        return NULL;
    if (profile_check_flags_are_used(&check))
        return profile_check_flags_run(&check, path || lists, invocation);
    TRY(reading_flags_finish(&reading));
    if (lists && !path)
        return error_usage("--list needs a file: name one with -i");

    AUTO_OUTPUT struct output output = {0};
    TRY(lists ? terminal_open_output(invocation->terminal, NULL, &output, NULL)
              : output_to_file(NULL, &output));
    if (!path) {
        OWNED(error) decoder_lack = packets_check_support();
        host_check_write(&output, decoder_lack);
        return output_finish(&output);
    }
    SCOPED(findings_free) struct findings findings = {0};
    TRY(examine_file(path, &reading.options, lists ? &output : NULL, &findings));
    invocation->exit_status = findings_write(&findings, &output) ? EXIT_FAILURE : EXIT_SUCCESS;
    return output_finish(&output);
}

const struct command doctor_command = {
    .name = "doctor",
    .rank = 60,
    .summary = "Check this machine, a recording of JIT code, or a compiler profile",
    .usage = "[-i FILE [--list] | --profile FILE --binary FILE [--against FILE]]",
    .description =
        "With a file it exits with 1 if it has a finding, for perfloom or for stock perf.\n",
    .examples = "  perfloom doctor\n"
                "  perfloom doctor -i perf.data\n"
                "  perfloom doctor -i jit-1234.dump --list\n"
                "  perfloom doctor --profile app.prof --binary app\n",
    .run = run_doctor,
};
