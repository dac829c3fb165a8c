/* A profile's tables for programs; docs/reports.md lists the fields. */
#pragma once

#include "base/output.h"
#include "report/table/table.h"

MUST_CHECK struct error *table_write_json(const struct profile *profile,
                                          const struct table_options *sorting, double least_share,
                                          struct output *output);
