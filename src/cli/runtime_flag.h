/* --runtime, for the commands that sample. */
#pragma once

#include "record/sample/record_options.h"

#define RUNTIME_OPTION(words)                                                                      \
    {                                                                                              \
        0, "runtime", OPTION_WORDS, words, "auto|none|NAMES",                                      \
            "make the command's runtime name its code, or those listed in any descendant (auto)"   \
    }

/* Changes the options' command and stacks as the runtimes need, and points them to `switches`. */
MUST_CHECK struct error *runtime_flag_apply(const text_vec *words, bool has_chosen_stacks,
                                            struct record_options *options,
                                            struct switches *switches);
