/* What an open file of another process is, as far as that decides how its transfers end. */
#pragma once

#include <sys/stat.h>

#include "kernel/tracee.h"

struct open_file {
    struct stat status;
    bool blocks, is_direct;
    /* Of a socket. Where perfloom may not borrow it, only the first two are known. */
    bool is_stream, is_local;
    short events;                  /* as from poll(), which takes nothing from it */
    u64 send_limit, receive_limit; /* in nanoseconds, or 0 */
};

bool descriptor_read(const struct tracee *tracee, u64 number, struct open_file *descriptor);
/* A descriptor of perfloom's for the same open file, or -1. */
int descriptor_borrow(pid_t pid, int number);
