/* Where the files of a recording are looked for, besides the paths that it names. */
#pragma once

#include "base/vec.h"

struct search_paths {
    const char *sysroot;  /* the profiled process's root; NULL for ours */
    text_vec jit_folders; /* for jitdumps and perf maps */
    bool may_download;    /* from debuginfod; a recorder must not wait for that */
};

/* What to put before a path of the recording. */
static inline const char *search_paths_prefix(const struct search_paths *paths)
{
    return paths->sysroot ? paths->sysroot : "";
}
