/* What the path of a mapping record stands for. */
#pragma once

#include "base/common.h"

#define KERNEL_MAPPING_NAME "[kernel.kallsyms]"
#define VDSO_MAPPING_NAME "[vdso]"
#define ANONYMOUS_MAPPING_NAME "//anon"
#define DELETED_SUFFIX " (deleted)"

/* Memory with no file behind it that could be read later: where JITs put their code. */
static inline bool mapping_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {ANONYMOUS_MAPPING_NAME,
                                           "/dev/zero",
                                           "/anon_hugepage",
                                           "/memfd:",
                                           "/SYSV",
                                           "[anon",
                                           "[heap]",
                                           "[stack"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(path, prefixes[i]))
            return true;
    return !*path;
}
