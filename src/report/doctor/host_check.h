/* What this machine can do, and what perfloom uses in place of what it lacks. */
#pragma once

#include "base/output.h"

/* `decoder_lack` is why this build cannot decode traces, with a remedy; or NULL. */
void host_check_write(struct output *output, const struct error *decoder_lack);
