/* A whole conversion: from the inputs that the settings name to the output files. */
#pragma once

#include "base/output.h"
#include "base/warnings.h"
#include "pgo/model/settings.h"

/* Listings go to `listing`. `notes` gets lines that say what was used, dropped and written. */
MUST_CHECK struct error *profgen_run(const struct profgen_settings *given, struct output *listing,
                                     struct warnings *warnings, struct warnings *notes);
