/* The samples that have no name, by cause. */
#pragma once

#include "base/output.h"
#include "report/profile/profile.h"

struct gap_description {
    const char *id; /* for programs; never changes */
    const char *cause, *remedy;
};

const struct gap_description *gap_describe(enum name_gap gap);

struct gap_count {
    enum name_gap gap;
    const char *module; /* its path */
    u64 samples;
};

struct gap_summary {
    u64 samples, unnamed;
    VEC(struct gap_count) counts; /* largest first */
};

MUST_CHECK struct error *gap_summary_make(const struct profile *profile,
                                          struct gap_summary *summary);
void gap_summary_free(struct gap_summary *summary);
/* Whether the unwinding of any stack ended early. */
bool gaps_cut_stacks(const struct profile *profile);

/* Whole lines that say what share has no name and why, and how many stacks end early. */
MUST_CHECK struct error *gaps_write_text(const struct profile *profile, struct output *output);
