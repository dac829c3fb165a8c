/* The pseudo probes that clang's -fpseudo-probe-for-profiling leaves in a binary. */
#pragma once

#include "pgo/binary/function_table.h"

#define NO_PROBE_NODE UINT32_MAX
enum { ENTRY_PROBE_INDEX = 1 };
enum probe_type { PROBE_BLOCK, PROBE_INDIRECT_CALL, PROBE_DIRECT_CALL };

struct probe {
    code_offset offset;
    u32 index, discriminator;
    u32 node;
    enum probe_type type;
};

/* A function, or one inlined copy of it. Nodes are in depth-first order. */
struct probe_node {
    u32 name;
    u64 checksum;
    u32 parent, call_index; /* NO_PROBE_NODE and 0 unless it was inlined */
    u32 first_probe, probe_count;
};

struct probe_description {
    u64 guid, checksum;
    struct bytes name;
};

/* All zeros is an empty table. */
struct probe_table {
    VEC(struct probe_description) descriptions; /* by GUID */
    VEC(struct probe_node) nodes;
    VEC(struct probe) probes;     /* node by node */
    VEC(struct probe) by_address; /* the same */
};

struct probe_sources {
    const struct elf_file *file;
    const elf_symbol_vec *symbols;
    const struct instruction_map *code;
    struct function_table *functions;
    struct name_table *names;
    bool only_sampled; /* read only the probes of functions that are marked as sampled */
};

bool file_has_probes(const struct elf_file *file);
/* Also corrects the `callee_name` of functions whose DWARF name is not their probes'. */
MUST_CHECK struct error *probe_table_read(struct probe_table *table,
                                          const struct probe_sources *sources);
void probe_table_free(struct probe_table *table);

/* The index in `by_address` of the first probe at or after `offset`. */
size_t probe_index_from(const struct probe_table *table, code_offset offset);
/* NULL when there is none. */
const struct probe *call_probe_at(const struct probe_table *table, code_offset offset);

/* Appends the frames of the calls that `node` was inlined at, outermost first. A call that lost
 * its probe cuts off everything outside it, what `frames` held before included. */
MUST_CHECK struct error *probe_node_callers(const struct probe_table *table,
                                            struct name_table *names, u32 node, u32_vec *frames);
