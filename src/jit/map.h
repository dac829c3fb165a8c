/* Appends to /tmp/perf-PID.map, which other runtimes in the process may be appending to as well. */
#pragma once

#include "private_file.h"

struct map_file {
    struct private_file file;
    uint64_t size_limit;
};

int plj_map_open(struct map_file *map, uint32_t pid, struct perfloom_error *error);
int plj_map_add(const struct map_file *map, const struct perfloom_jit_function *function,
                struct perfloom_error *error);
