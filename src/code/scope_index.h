/* Functions and inlined calls of one DWARF unit, flattened into one sorted array. */
#pragma once

#include "code/split_unit.h"

#define NO_SCOPE UINT32_MAX

/* A function, or a call that was inlined into `parent`. */
struct scope {
    Dwarf_Die entry;
    u32 parent;
    bool is_inlined;

    bool is_described; /* the rest is filled by scope_describe() */
    const char *function, *plain_name;
    const void *declaration;
    u32 function_file, function_line; /* the file is UINT32_MAX unless this unit names it */
    u32 call_file, call_line, call_column, call_discriminator;
};

struct scope_range {
    u64 start, end;
    u32 scope;
};

/* All zeros is an empty index. */
struct scope_index {
    VEC(struct scope) scopes;
    VEC(struct scope_range) ranges;    /* as DWARF states them, in its order */
    VEC(struct scope_range) innermost; /* by address */
    bool is_flat;
};

struct scope_source {
    const struct debug_sections *sections;
    const struct split_unit *split; /* NULL unless `sections` and `root` are its own */
    Dwarf_Die root;
    u64 lowest_address; /* ranges below it are code that the linker discarded, and become empty */
};

/* After an error of these three, the index holds the scopes before the damage. */
MUST_CHECK struct error *scope_index_read_unit(struct scope_index *index,
                                               struct scope_source *source);
/* With the calls that are inlined in it, and without the functions that are nested in it. */
MUST_CHECK struct error *scope_index_read_function(struct scope_index *index,
                                                   struct scope_source *source, Dwarf_Die *entry);
/* Without either. */
MUST_CHECK struct error *scope_index_add_function(struct scope_index *index,
                                                  struct scope_source *source, Dwarf_Die *entry);
/* Fills `innermost`, unless that has been done. */
MUST_CHECK struct error *scope_index_flatten(struct scope_index *index);
void scope_index_free(struct scope_index *index);

/* The item of a sorted vector of disjoint ranges that holds `address`, or NULL. Lowers `*until` to
 * where the answer changes. */
#define find_range(vec, address, until)                                                            \
    ({                                                                                             \
        size_t later_ = count_up_to((vec)->items, (vec)->count, start, address);                   \
        bool holds_ = later_ && (address) < (vec)->items[later_ - 1].end;                          \
        if (later_ < (vec)->count)                                                                 \
            *(until) = MIN(*(until), (vec)->items[later_].start);                                  \
        if (holds_)                                                                                \
            *(until) = MIN(*(until), (vec)->items[later_ - 1].end);                                \
        holds_ ? &(vec)->items[later_ - 1] : NULL;                                                 \
    })

void scope_describe(struct scope *scope);
/* gcc gives no line to the functions that it makes itself: lambdas, implicit members and the bodies
 * of OpenMP regions. This takes it from the row at their entry. `unit` owns the line table. */
MUST_CHECK struct error *scope_index_infer_lines(struct scope_index *index, Dwarf_Die *unit);
