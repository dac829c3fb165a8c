/* What the steps of one conversion share. Every input but a profile becomes counters, and every
 * output is made from those alone. */
#pragma once

#include "base/output.h"
#include "pgo/binary/reach.h"
#include "pgo/counters/counters.h"

struct conversion {
    const struct profgen_settings *settings;
    struct output *listing;
    struct warnings *warnings, *notes;
    struct name_table names;
    struct binary_list binaries;
    struct counters *counters;     /* for each binary */
    struct profile_reach *reaches; /* the same */
    struct arena paths;
    bool is_exact; /* an input has exact counts, to which more samples would add nothing */
};

/* Set the first four fields before. */
MUST_CHECK struct error *conversion_open(struct conversion *conversion);
void conversion_free(struct conversion *conversion);

/* Reads what the binary says of the code that its sorted counters touch. */
MUST_CHECK struct error *conversion_prepare(struct conversion *conversion, size_t binary);

bool path_is_folder(const char *path);
/* Of a binary's own file in a folder. */
MUST_CHECK struct error *conversion_path_in(struct conversion *conversion, const char *folder,
                                            size_t binary, const char *extension,
                                            const char **path);
