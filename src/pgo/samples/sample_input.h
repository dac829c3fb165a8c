/* One input of samples, of either kind. */
#pragma once

#include "pgo/samples/sample_reader.h"

/* Tells perf.data from text by the content. */
MUST_CHECK struct error *sample_reader_read(struct sample_reader *reader, const char *path);
