/* The module of a kernel and its loaded modules, known by their kallsyms. */
#pragma once

#include "code/module.h"

/* Copies what it needs. If the list has `anchor` ("_text") at another address than
 * `anchor_address`, the kernel has been rebooted since, and its symbols are moved to match.
 * Gives NULL when the list shows no address. */
MUST_CHECK struct error *kernel_module_open(struct bytes kallsyms, const char *anchor,
                                            u64 anchor_address, struct module **module);
/* A loadable module: `kernel` under another path. It lives in `arena` and needs no closing.
 * NULL when memory runs out. */
struct module *kernel_module_part(struct arena *arena, struct module *kernel, const char *path);
