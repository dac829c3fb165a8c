/* Says whether a profile for clang, rustc, gcc or BOLT is fit to use with some binaries. */
#pragma once

#include "base/output.h"
#include "base/warnings.h"

struct profile_check_options {
    const char *profile, *against; /* the latter may be NULL */
    text_vec binaries;
    u64 least_match, least_overlap; /* in percent */
    u64 least_density;
};

static inline struct profile_check_options profile_check_defaults(void)
{
    return (struct profile_check_options){
        .least_match = 90, .least_overlap = 80, .least_density = 50};
}

/* Writes the figures and the findings, and counts the latter. */
MUST_CHECK struct error *profile_check(const struct profile_check_options *options,
                                       struct warnings *warnings, struct output *output,
                                       size_t *finding_count);
