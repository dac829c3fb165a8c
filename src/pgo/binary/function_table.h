/* The functions of a binary as profiles see them: DWARF subprograms, where equal names make one
 * function with several ranges. */
#pragma once

#include "code/debug_info.h"
#include "pgo/binary/gcc_names.h"
#include "pgo/binary/instruction_map.h"
#include "pgo/model/name_table.h"

#define NO_RANGE UINT32_MAX

struct function_range {
    code_offset start, end;
    u32 function;
    u32 next; /* of the same function, or NO_RANGE */
    bool is_entry;
};

struct binary_function {
    u32 name;
    u32 callee_name; /* what calls to it are recorded under */
    u32 first_range, last_range;
    bool lacks_dwarf, has_other_symbol;
    bool is_sampled;
};

struct range_start {
    code_offset start;
    u32 range;
};

/* All zeros is an empty table. */
struct function_table {
    VEC(struct binary_function) functions;
    VEC(struct function_range) ranges; /* in the order found */
    /* By address. Of ranges with one start, only the first. */
    VEC(struct range_start) starts;
    struct map by_name;
    struct map other_guids; /* (function, GUID of a symbol in it that has another name) */
};

struct function_sources {
    struct debug_info *dwarf;      /* may be NULL */
    const elf_symbol_vec *symbols; /* those in code, by address */
    bool add_from_symbols;
    struct gcc_names *gcc_names; /* NULL unless the profile is for gcc */
    const struct instruction_map *code;
    struct name_table *names;
};

MUST_CHECK struct error *function_table_build(struct function_table *table,
                                              const struct function_sources *sources);
void function_table_free(struct function_table *table);

/* These give NULL when there is none. */
struct function_range *function_range_at(const struct function_table *table, code_offset offset);
struct binary_function *function_at(const struct function_table *table, code_offset offset);
struct binary_function *function_entered_at(const struct function_table *table, code_offset offset);

#define for_each_range(range, table, function)                                                     \
    for (const struct function_range *range =                                                      \
             function_range_by_index(table, (function)->first_range);                              \
         range; range = function_range_by_index(table, range->next))

static inline const struct function_range *
function_range_by_index(const struct function_table *table, u32 index)
{
    return index == NO_RANGE ? NULL : &table->ranges.items[index];
}
