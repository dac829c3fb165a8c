/* A profile as pprof's gzipped profile.proto, with one value for each event. */
#pragma once

#include "base/output.h"
#include "report/profile/profile.h"

MUST_CHECK struct error *pprof_write(const struct profile *profile, struct output *output);
