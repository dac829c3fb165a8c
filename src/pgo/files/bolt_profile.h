/* What `llvm-bolt -data` reads: counts by symbol and offset, so it needs no DWARF. A line is
 * `1 SYMBOL OFFSET 1 SYMBOL OFFSET MISPREDICTIONS COUNT`, or after the heading `no_lbr`,
 * `1 SYMBOL OFFSET COUNT`. The heading `boltedcollection` says that the offsets were translated. */
#pragma once

#include "base/output.h"
#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"
#include "pgo/model/sample_profile.h"

/* The counters are sorted. Without any branch among them it writes the no_lbr form. */
MUST_CHECK struct error *bolt_profile_write(const struct counters *counters,
                                            const struct profiled_binary *binary,
                                            struct output *output);

/* The target of an edge that leaves its function, and of a count without an edge. */
#define BOLT_ELSEWHERE UINT32_MAX

struct bolt_headings {
    bool is_translated, lacks_branches;
};

bool profile_is_for_bolt(struct bytes text);
/* Fills an empty profile: an edge counts in its source's function, at a place that is made of its
 * two offsets. Names keep their escapes. `name` is for messages. */
MUST_CHECK struct error *bolt_profile_parse(struct sample_profile *profile, const char *name,
                                            struct bytes text, struct bolt_headings *headings);
