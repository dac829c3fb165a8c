/* Follows the list of objects that a JIT keeps for debuggers (GDB's JIT interface, 64-bit), in this
 * process or another. Nothing in the list is trusted: LLVM leaves entries of freed objects in it.
 */
#pragma once

#include "code/jit_object.h"

#define GDB_JIT_DESCRIPTOR "__jit_debug_descriptor"
#define GDB_JIT_HOOK "__jit_debug_register_code"

struct gdb_jit_entry {
    u64 address; /* of the list's entry */
    u64 hash;    /* of its object */
    struct jit_object object;
};

/* Set the first four fields; the rest starts as zero. */
struct gdb_jit_list {
    struct perfloom_jit *jit;
    struct process_memory memory;
    u64 descriptor;
    struct warnings *warnings; /* for objects that cannot be used */

    VEC(struct gdb_jit_entry) entries;
    u8_vec image;
};

/* Unloads what has left the list and loads what is new. It reads every object, to tell a new one
 * from an old one at the same address. */
MUST_CHECK struct error *gdb_jit_list_sync(struct gdb_jit_list *list);
/* Much quicker, for a caller that sees every call of the hook. A call too many does no harm. */
MUST_CHECK struct error *gdb_jit_list_update(struct gdb_jit_list *list);
/* Needs only `memory` and `descriptor`. */
bool gdb_jit_list_is_empty(const struct gdb_jit_list *list);
/* The functions stay loaded. */
void gdb_jit_list_free(struct gdb_jit_list *list);
