/* The inputs of samples that the settings name, of either kind. */
#pragma once

#include "pgo/samples/sample_reader.h"

/* For reading them more than once: those that cannot be opened again stay open, as copies. All
 * zeros is none. */
struct kept_inputs {
    VEC(struct byte_stream *) streams; /* by input; NULL for an ordinary file */
};

MUST_CHECK struct error *kept_inputs_open(struct kept_inputs *kept, const text_vec *paths);
void kept_inputs_free(struct kept_inputs *kept);

/* Tells perf.data from text by the content. */
MUST_CHECK struct error *sample_reader_read(struct sample_reader *reader,
                                            const struct kept_inputs *kept);
