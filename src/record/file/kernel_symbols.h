/* Keeps the names of the kernel functions that were sampled, since their addresses change at every
 * boot. All zeros is empty. */
#pragma once

#include "base/map.h"
#include "formats/perf_record.h"
#include "formats/perf_writer.h"

struct kernel_symbols {
    struct map addresses;
};

/* Adds the kernel's build id, and gives its mapping unless its address is hidden. */
bool kernel_symbols_describe(struct perf_writer *writer, struct perf_mmap *mapping);
MUST_CHECK struct error *kernel_symbols_observe(struct kernel_symbols *kernel,
                                                const struct perf_record *sample_record);
MUST_CHECK struct error *kernel_symbols_attach(const struct kernel_symbols *kernel,
                                               struct perf_writer *writer);
void kernel_symbols_free(struct kernel_symbols *kernel);
