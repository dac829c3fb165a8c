/* The table that `llvm-bolt --enable-bat` leaves in its output: where each block, call and branch
 * was in the binary that it was given. This is its form from BOLT 19 on. */
#pragma once

#include "pgo/binary/instruction_map.h"

struct bolt_point {
    code_offset offset;
    u32 original; /* from the start of the original function */
    bool is_block;
};

/* A function, or a part that was split off one. */
struct bolt_fragment {
    code_offset start, function; /* the start of its function's main fragment */
    u32 first_point, point_count;
};

/* All zeros is that of a binary which BOLT did not write. */
struct bolt_translation {
    VEC(struct bolt_fragment) fragments; /* by address */
    VEC(struct bolt_point) points;       /* fragment by fragment, and by address in each */
};

/* Fails for a binary that BOLT wrote without the table. */
MUST_CHECK struct error *bolt_translation_read(struct bolt_translation *table,
                                               const struct elf_file *file,
                                               const struct instruction_map *code);
void bolt_translation_free(struct bolt_translation *table);

/* NULL for a function that BOLT left as it was. */
const struct bolt_fragment *bolt_fragment_starting(const struct bolt_translation *table,
                                                   code_offset start);
/* The last point of the fragment at or before `offset`, or NULL. */
const struct bolt_point *bolt_point_before(const struct bolt_translation *table,
                                           const struct bolt_fragment *fragment,
                                           code_offset offset);
