/* Reads recordings into a profile. Samples are counted by address first, and each distinct address
 * is then named once. */
#pragma once

#include "report/profile/profile.h"

MUST_CHECK struct error *profile_load(struct profile *profile, const text_vec *paths,
                                      const struct reading_options *reading,
                                      const struct profile_options *options,
                                      struct warnings *warnings);
