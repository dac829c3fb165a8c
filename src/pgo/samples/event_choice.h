/* Samples of different events weigh differently, so a profile takes those of one. */
#pragma once

#include "formats/perf_file.h"

/* Whether `wanted` is that event's name, with or without its modifiers and its PMU. An event is the
 * same on each kind of core of a hybrid processor. */
bool event_is_named(struct bytes event, const char *wanted);

/* Fills `is_chosen`, by the events' indexes. Without `wanted` it takes the one that has samples and
 * is closest to a count of executions, and tells `notes` if there were others. */
MUST_CHECK struct error *event_choose(const struct perf_file *file, const char *wanted,
                                      struct warnings *notes, u8_vec *is_chosen);
