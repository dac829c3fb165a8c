/* Refuses a change that breaks a rule, before any output sees it. */
#pragma once

#include "change.h"

/* Checks every rule of the public header, and measures. */
int plj_change_check(struct change *change, struct perfloom_error *error);
