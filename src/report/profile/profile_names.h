/* The step of loading a profile that turns its sites into functions and lines. */
#pragma once

#include "report/profile/profile.h"

MUST_CHECK struct error *profile_name_sites(struct profile *profile, struct warnings *warnings);
