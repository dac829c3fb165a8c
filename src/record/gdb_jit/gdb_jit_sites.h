/* Finds where the modules of a live process have the GDB JIT interface, and where its dynamic
 * loader announces libraries. Each file is read once. All zeros is a finder that has read none. */
#pragma once

#include <sys/types.h>

#include "base/map.h"

/* The first two are functions that do nothing, and exist for a debugger to stop at. */
enum gdb_jit_site_kind { SITE_LOADER, SITE_HOOK, SITE_DESCRIPTOR, SITE_KINDS };

struct gdb_jit_site {
    enum gdb_jit_site_kind kind;
    u64 address;
    /* Of a function: its first byte as the file has it, and how far off another is a `ret`. */
    u8 first_byte;
    i64 to_return;
};
typedef VEC(struct gdb_jit_site) site_vec;

struct site_finder {
    VEC(struct module_sites) modules;
    struct map by_file;
};

/* Replaces `sites`. */
MUST_CHECK struct error *site_finder_scan(struct site_finder *finder, pid_t tid, site_vec *sites);
void site_finder_free(struct site_finder *finder);
