/* Removes the files that a runtime wrote only because perfloom switched it on. */
#pragma once

#include "code/runtime.h"

/* `files` is of enum runtime_file. Only files of the process `pid`, as it knows itself, are taken,
 * and none that was last written before `not_before`, by the wall clock. */
void leftovers_remove(const struct runtime *runtime, unsigned files, const char *folder, u32 pid,
                      u64 not_before);
/* A folder of perfloom's own, with all that is in it. */
void leftovers_remove_folder(const char *path);
