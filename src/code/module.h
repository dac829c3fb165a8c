/* A body of code: an ELF file, the vdso, the kernel or one JIT function. Names, lines, inline
 * stacks, instructions and unwind rules all come through here, each read when first asked for.
 * Addresses are the module's own: link-time ones for ELF, offsets for a JIT function.
 * Whatever a module hands out lasts until it is closed. One thread at a time. */
#pragma once

#include "base/warnings.h"
#include "code/source.h"
#include "code/symbol_table.h"
#include "code/unwind_row.h"

enum module_kind { MODULE_UNKNOWN, MODULE_FILE, MODULE_VDSO, MODULE_KERNEL, MODULE_JIT };

/* Why an address of a module may have no name, or an uncertain one. */
enum name_gap {
    GAP_NO_SYMBOL,
    GAP_UNMAPPED,
    GAP_FILE_MISSING,
    GAP_FILE_CHANGED,
    GAP_FILE_UNVERIFIED,
    GAP_KERNEL_HIDDEN,
    GAP_GUEST,
    GAP_WAIT_UNSEEN,
    GAP_JIT_SILENT,
    GAP_JIT_FILE_MISSING,
    GAP_JIT_UNDESCRIBED,
    GAP_JIT_AMBIGUOUS,
    GAP_JIT_OVERWRITTEN,
    GAP_JIT_REPLACED,
    GAP_JIT_OTHER_TIME,
    GAP_JIT_LAGGING,
    GAP_PRECOMPILED,
    GAP_CALLER_LOST,
    GAP_INTERPRETED,
};

struct module {
    const struct module_operations *operations; /* NULL: nothing is known of its content */
    enum module_kind kind;
    const char *path; /* as the process saw it; for JIT code, of the dump or map */
    u16 machine;
    struct build_id build_id;
    enum name_gap gap;
    bool is_uncertain; /* for the reason in `gap` */
    bool is_remnant;   /* it is what the recording kept of a file that is gone */
};

/* Each may be NULL. */
struct module_operations {
    struct error *(*symbol)(struct module *module, u64 address, struct symbol *symbol);
    struct error *(*frames)(struct module *module, u64 address, source_stack *stack);
    struct bytes (*code)(struct module *module, u64 address);
    struct error *(*unwind_row)(struct module *module, u64 address, struct unwind_row *row);
    void (*close)(struct module *module);
    void (*prepare)(struct module *module);
};

/* Says that names and lines will be wanted, so that another thread can start reading them. False
 * if there is nothing to start. */
bool module_prepare(struct module *module);
/* The name is not demangled. A function that only the unwind table knows has a size and no name. */
MUST_CHECK struct error *module_symbol(struct module *module, u64 address, struct symbol *symbol);
/* Replaces `stack`; it is empty where there are no lines. */
MUST_CHECK struct error *module_frames(struct module *module, u64 address, source_stack *stack);
/* The bytes from the address on, as far as they are known. */
struct bytes module_code(struct module *module, u64 address);
MUST_CHECK struct error *module_unwind_row(struct module *module, u64 address,
                                           struct unwind_row *row);
void module_close(struct module *module);

/* False where they are offsets, so that only a process can say what lies around the module. */
bool module_has_link_addresses(const struct module *module);
/* For an address at which module_code() gives nothing. */
const char *module_why_no_code(const struct module *module);

/* The path, or "[jit]" for JIT code, whose dump's name would tell a reader nothing. */
const char *module_shown_path(const struct module *module);
/* The last part of that. */
const char *module_short_name(const struct module *module);
/* "native", "vdso", "kernel", "jit" or "unknown". */
const char *module_kind_name(enum module_kind kind);
