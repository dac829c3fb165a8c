/* What a recording keeps of a binary, in the form that docs/recordings.md describes: the symbols at
 * some addresses, and their unwind rules. As a module its addresses are offsets in the file. */
#pragma once

#include "base/output.h"
#include "code/module.h"

/* `binary` is an ELF module, and `addresses` ascend. */
MUST_CHECK struct error *kept_module_write(struct module *binary, const u64_vec *addresses,
                                           bool with_frames, struct output *output);

/* Which file they came from. The time is its last change, by the wall clock. */
struct kept_identity {
    struct build_id build_id;
    u64 size, time;
};
struct kept_identity kept_module_identity(struct bytes stored);
struct kept_identity kept_module_identity_of_file(const char *path);

/* Borrows `stored` and `path`. */
MUST_CHECK struct error *kept_module_open(struct bytes stored, const char *path,
                                          struct module **module);
