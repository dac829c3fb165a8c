/* Where a recorded command's JITs put their dumps: the user's JITDUMPDIR, or a folder of our own
 * that goes away once the recording holds its content. All zeros is none. */
#pragma once

#include <limits.h>

#include "base/common.h"

struct jit_folder {
    const char *path;
    bool is_ours, must_stay;
    const char *variables[3]; /* for the command's environment */
    char assignment[sizeof "JITDUMPDIR=" + PATH_MAX];
};

void jit_folder_open(struct jit_folder *folder, const char *recording_path);
void jit_folder_close(struct jit_folder *folder);
