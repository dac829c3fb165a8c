/* What this machine can do, and what perfloom uses in place of what it lacks. */
#pragma once

#include "base/output.h"

void host_check_write(struct output *output);
