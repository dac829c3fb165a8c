/* Feeds perf script text to collectors. */
#pragma once

#include "pgo/samples/sample_reader.h"

/* Collector 0 exists, and has the kind afterwards. */
MUST_CHECK struct error *sample_reader_read_script(struct sample_reader *reader,
                                                   struct byte_stream *input);
