/* The line table of one DWARF unit. libdw sorts the rows of all sequences into one list, which
 * gives the wrong line where sequences touch or overlap, so we run the line program ourselves. */
#pragma once

#include "base/arena.h"
#include "code/debug_sections.h"

struct line_row {
    u32 offset; /* from the start of its sequence */
    u32 line, discriminator;
    u16 file, column;
};

struct line_sequence {
    u64 start, end;
    u32 first_row, row_count;
};

struct line_file {
    const char *name;
    u64 directory;
    const char *path; /* once asked for */
};

/* All zeros is an empty table. */
struct line_table {
    VEC(struct line_sequence) sequences; /* by address */
    VEC(struct line_row) rows;
    VEC(struct line_file) files, directories;
    const char *unit_directory;
};

struct line_table_source {
    const struct debug_sections *sections;
    u64 offset;                 /* in .debug_line */
    const char *unit_directory; /* may be NULL */
    u64 lowest_address;         /* sequences below it are code that the linker discarded */
    u64 open_end; /* where a last sequence ends that does not say; with 0 it is dropped */
};

/* After an error the table holds the sequences before the damage. */
MUST_CHECK struct error *line_table_read(struct line_table *table,
                                         const struct line_table_source *source);
void line_table_free(struct line_table *table);

/* NULL when no sequence covers the address. Lowers `*end` to where the answer may change. */
const struct line_row *line_table_find(const struct line_table *table, u64 address, u64 *end);
/* Gives NULL for an unknown index. */
MUST_CHECK struct error *line_table_path(struct line_table *table, u64 file, struct arena *arena,
                                         const char **path);
