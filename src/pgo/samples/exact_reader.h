/* Adds the counts of an exact recording to a collector, as if each instruction were a sample. */
#pragma once

#include "formats/exact_counts.h"
#include "pgo/samples/collector.h"

/* Set `collector` and zero the rest. */
struct exact_reader {
    struct collector *collector;
    struct exact_counts counts;
    u32_vec by_moment; /* the regions */
    size_t placed_count;
    VEC(load_vec) loads; /* by region: where its process had the binaries */
};

MUST_CHECK struct error *exact_reader_open(struct exact_reader *reader,
                                           const struct perf_file *file);
/* Call it before the collector hears of a record of that moment. */
MUST_CHECK struct error *exact_reader_advance(struct exact_reader *reader, u64 moment);
MUST_CHECK struct error *exact_reader_finish(struct exact_reader *reader);
void exact_reader_free(struct exact_reader *reader);
