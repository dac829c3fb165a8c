/* Reads recordings and perf script text into collectors, one for each thread. */
#pragma once

#include "base/byte_stream.h"
#include "pgo/samples/collector.h"
#include "pgo/samples/load_matcher.h"

enum { MAX_COLLECTORS = 8 };

/* Set `matcher` and `warnings` and leave the rest zero. */
struct sample_reader {
    struct load_matcher matcher;
    struct warnings *warnings;

    struct collector *collectors[MAX_COLLECTORS];
    size_t collector_count;
    /* The name of an input of that kind, or NULL. */
    const char *with_stacks, *without_stacks;
    bool has_read_text;
};

/* Tells perf.data from text by the content. */
MUST_CHECK struct error *sample_reader_read(struct sample_reader *reader, const char *path);
void sample_reader_free(struct sample_reader *reader);

/* The sums over all collectors. Samples without branch records are used only if there are no
 * others, so all are listed in `fates`. */
struct sample_counts sample_reader_counts(const struct sample_reader *reader);

static inline bool sample_reader_has_branches(const struct sample_reader *reader)
{
    return reader->with_stacks || reader->without_stacks;
}

/* The two halves of sample_reader_read(). Collector 0 exists, and has the kind afterwards. */
MUST_CHECK struct error *sample_reader_read_script(struct sample_reader *reader,
                                                   struct byte_stream *input);
MUST_CHECK struct error *sample_reader_read_recording(struct sample_reader *reader,
                                                      struct byte_stream *input);
/* Creates collectors until there are `count`. */
MUST_CHECK struct error *sample_reader_provide(struct sample_reader *reader, size_t count);
