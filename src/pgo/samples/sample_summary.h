/* Says what became of the samples, and why a binary got none. */
#pragma once

#include "pgo/samples/sample_reader.h"

void sample_summary_report(const struct sample_reader *reader, const struct sample_counts *counts,
                           struct warnings *notes);
/* The most likely cause, with its remedy. */
MUST_CHECK struct error *sample_summary_why_none(const struct sample_reader *reader,
                                                 const struct sample_counts *counts, size_t binary);
