/* The doctor's visit to a file: a recording, a jitdump or a perf map, told apart by content. */
#pragma once

#include "report/doctor/findings.h"
#include "report/profile/samples.h"

/* With `listing`, also writes there the records of each dump and map. */
MUST_CHECK struct error *examine_file(const char *path, const struct reading_options *options,
                                      struct output *listing, struct findings *findings);
