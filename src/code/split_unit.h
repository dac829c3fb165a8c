/* Finds the entries that a skeleton unit leaves to a .dwo file or a .dwp package. */
#pragma once

#include "code/debug_sections.h"

/* Where split units are looked for. Set the first three fields and leave the rest zero. */
struct split_source {
    const struct elf_file *file;
    const struct debug_sections *sections;
    const char *package_path; /* NULL tries the file's path plus ".dwp" */

    bool package_tried;
    struct elf_file *package;
    struct debug_sections package_sections;
};

struct split_unit {
    Dwarf_Die root;
    u64 base_address, ranges_base; /* the skeleton's */
    u16 version;
    u8 offset_size;
    struct debug_sections sections;
    struct elf_file *file;
};

/* Gives NULL when `skeleton` is an ordinary unit. */
MUST_CHECK struct error *split_unit_open(struct split_source *source, Dwarf_Die *skeleton,
                                         struct split_unit **unit);
void split_unit_close(struct split_unit *unit);
DEFINE_OWNED(split_unit, split_unit_close);
void split_source_free(struct split_source *source);

/* dwarf_ranges() for an entry of `unit`, which libdw knows without its skeleton. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *entry, ptrdiff_t position,
                            Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
