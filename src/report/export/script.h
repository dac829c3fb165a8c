/* A recording's samples in the text form of perf script. */
#pragma once

#include "base/output.h"
#include "report/profile/samples.h"

/* Bits, in the order of SCRIPT_FIELD_NAMES. */
enum script_field {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_TIME = 1 << 4,
    FIELD_PERIOD = 1 << 5,
    FIELD_EVENT = 1 << 6,
    FIELD_IP = 1 << 7,
    FIELD_SYM = 1 << 8,
    FIELD_SYMOFF = 1 << 9,
    FIELD_DSO = 1 << 10,
    FIELD_SRCLINE = 1 << 11,
    FIELD_BRSTACK = 1 << 12,
    FIELDS_DEFAULT = (FIELD_SRCLINE - 1) & ~FIELD_PID,
};
#define SCRIPT_FIELD_NAMES "comm|pid|tid|cpu|time|period|event|ip|sym|symoff|dso|srcline|brstack"

struct script_options {
    unsigned fields;
    unsigned demanded_fields; /* it is an error if no event has one of these */
    bool hides_stacks, hides_inlined, shows_nanoseconds, shows_full_paths;
    bool shows_mmaps, shows_tasks, shows_jit_changes;
};

MUST_CHECK struct error *script_write(struct input *input, const struct script_options *options,
                                      struct output *output);
