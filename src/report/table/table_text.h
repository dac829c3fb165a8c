/* A profile's tables for people. */
#pragma once

#include "base/text_style.h"
#include "report/table/table.h"

struct table_text_options {
    struct text_style style;
    double least_share; /* of a row that is shown */
    bool is_brief;      /* no lines and callers under the rows */
};

/* One table for each event, then what has no name. */
MUST_CHECK struct error *table_write_text(const struct profile *profile,
                                          const struct table_options *sorting,
                                          const struct table_text_options *options,
                                          struct output *output);
