/* doctor --profile: its flags, and the run. */
#pragma once

#include "cli/options.h"
#include "pgo/check/profile_check.h"

struct profile_check_flags {
    struct profile_check_options options;
    struct option_words binaries;
    struct option_spec table[7];
};

const struct option_spec *profile_check_flags_table(struct profile_check_flags *flags);
void profile_check_flags_free(struct profile_check_flags *flags);

/* Whether any of them was given. */
bool profile_check_flags_are_used(const struct profile_check_flags *flags);
/* `has_input` says that a recording or a dump was named too, which is an error. */
MUST_CHECK struct error *profile_check_flags_run(struct profile_check_flags *flags, bool has_input,
                                                 struct invocation *invocation);
