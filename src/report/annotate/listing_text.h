/* A function's code for people: source and instructions interleaved, each with its share. */
#pragma once

#include "base/text_style.h"
#include "report/annotate/listing.h"

struct listing_text_options {
    struct text_style style;
    enum instruction_syntax syntax;
    bool folds_cold_code;
};

/* Writes the bodies with the given indices, as the versions of one function. */
MUST_CHECK struct error *listing_write_text(const struct bodies *bodies, const u32_vec *chosen,
                                            struct source_files *sources,
                                            const struct listing_text_options *options,
                                            struct output *output);
