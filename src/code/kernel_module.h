/* The module of a kernel and its loaded modules, known by their kallsyms. */
#pragma once

#include "code/module.h"

/* The first of these that shows addresses is used. The module borrows them. */
struct kernel_symbol_sources {
    struct bytes text;    /* may be empty */
    const char *paths[2]; /* each may be NULL */
    /* If the list has `anchor` ("_text") at another address, the kernel has been rebooted since,
     * and its symbols are moved to match. May be NULL. */
    const char *anchor;
    u64 anchor_address;
};

MUST_CHECK struct error *kernel_module_open(const struct kernel_symbol_sources *sources,
                                            struct module **module);
/* A loadable module: `kernel` under another path. It lives in `arena` and needs no closing.
 * NULL when memory runs out. */
struct module *kernel_module_part(struct arena *arena, struct module *kernel, const char *path);
