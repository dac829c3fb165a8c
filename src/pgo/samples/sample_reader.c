#include "pgo/samples/sample_reader.h"

struct error *sample_reader_provide(struct sample_reader *reader, size_t count)
{
    for (; reader->collector_count < count; reader->collector_count++)
        TRY(collector_create(reader->matcher.settings, reader->matcher.binaries,
                             &reader->collectors[reader->collector_count]));
    return NULL;
}

void sample_reader_free(struct sample_reader *reader)
{
    for (; reader->collector_count; reader->collector_count--)
        collector_destroy(reader->collectors[reader->collector_count - 1]);
    load_matcher_free(&reader->matcher);
}

struct sample_counts sample_reader_counts(const struct sample_reader *reader)
{
    struct sample_counts sum = {0};
    for (size_t i = 0; i < reader->collector_count; i++) {
        const struct sample_counts *counts = &reader->collectors[i]->counts;
        for (enum sample_fate fate = 0; fate < SAMPLE_FATE_COUNT; fate++) {
            sum.fates[fate] += counts->fates[fate];
            sum.fates[sample_reader_has_branches(reader) ? SAMPLE_WITHOUT_BRANCHES : fate] +=
                counts->address_fates[fate];
        }
        sum.ranges += counts->ranges;
        sum.invalid_ranges += counts->invalid_ranges;
        sum.cut_stacks += counts->cut_stacks;
        sum.full_stacks += counts->full_stacks;
        sum.stacks_in_binary += counts->stacks_in_binary;
    }
    return sum;
}
