/* Coverage as a tracefile of lcov, which genhtml reads. */
#pragma once

#include "report/profile/profile.h"

MUST_CHECK struct error *lcov_write(const struct profile *profile, struct warnings *warnings,
                                    struct output *output);
