/* Says what became of the samples, and why a binary got none. */
#pragma once

#include "pgo/binary/reach.h"
#include "pgo/samples/sample_reader.h"

/* `reach` tells which of the used samples are lost after all. */
void sample_summary_report(const struct sample_reader *reader, const struct sample_counts *counts,
                           const struct profile_reach *reach);
/* The most likely cause, with its remedy. */
MUST_CHECK struct error *sample_summary_why_none(const struct sample_reader *reader,
                                                 const struct sample_counts *counts, size_t binary);
