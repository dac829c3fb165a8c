/* Which stretch of time each of a process's jitdumps and perf maps is evidence for. */
#pragma once

#include "space/jit_source.h"

/* For parsed sources. `mappings` are the process's. */
void jit_coverage_judge(const jit_source_vec *sources, const mapping_list *mappings,
                        const struct runtime *runtime);
