/* A quick look at a live process's executable mappings. */
#pragma once

#include "kernel/proc_maps.h"

/* True if they are exactly those in `maps`. Many times faster than reading all mappings again, but
 * always false before Linux 6.11. */
bool code_mappings_are_unchanged(pid_t tid, const struct proc_maps *maps);
