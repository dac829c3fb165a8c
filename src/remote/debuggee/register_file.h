/* The registers of x86-64 as a debugger numbers and describes them, and where the kernel keeps
 * each. */
#pragma once

#include "base/output.h"
#include "kernel/tracee.h"

enum { REGISTER_RBP = 6, REGISTER_RSP = 7, REGISTER_RIP = 16, REGISTER_SIZE_MAX = 32 };

enum register_home {
    HOME_GENERAL, /* in struct registers */
    HOME_XSAVE,
    HOME_X87_TAGS, /* XSAVE keeps one bit of each tag */
};

struct register_slot {
    char name[12];
    const char *type, *group; /* the group may be NULL */
    u8 feature;
    u8 size;        /* on the wire */
    u8 stored_size; /* the rest is zeros */
    u8 component;   /* of the XSAVE area */
    enum register_home home;
    u32 offset;
};

/* A register's number is its index. */
typedef VEC(struct register_slot) register_layout;

/* `xstate` is a thread's, and says which vector registers there are; empty means SSE alone. */
MUST_CHECK struct error *register_layout_build(register_layout *layout, struct bytes xstate);
/* Writes the target description. */
void register_layout_describe(const register_layout *layout, struct output *xml);

/* One thread's values. `xstate` is needed only for slots that are not HOME_GENERAL. */
struct register_file {
    struct registers general;
    u8_vec xstate;
};

/* `value` has `slot->size` bytes. */
void register_file_get(const struct register_file *file, const struct register_slot *slot,
                       u8 *value);
void register_file_set(struct register_file *file, const struct register_slot *slot,
                       const u8 *value);
void register_file_free(struct register_file *file);
