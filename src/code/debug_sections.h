/* The DWARF sections of one file or split unit, decompressed, and a libdw handle over them. */
#pragma once

#include <elfutils/libdw.h>

#include "code/elf_file.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_ALT_LINK,
    DEBUG_CU_INDEX,
    DEBUG_SECTION_COUNT,
};

/* All zeros is an empty set. */
struct debug_sections {
    struct bytes bytes[DEBUG_SECTION_COUNT];
    Dwarf *dwarf;

    void *decompressed[DEBUG_SECTION_COUNT];
    struct section_directory *directory;
    Elf *elf;
};

/* The content of any one section. If it is compressed, the caller frees `*decompressed`. */
MUST_CHECK struct error *debug_section_read(const struct elf_file *file,
                                            const struct elf_section *section, void **decompressed,
                                            struct bytes *bytes);
/* Fills `bytes`, borrowing from `file` whatever is not compressed. `suffix` is "" or ".dwo". */
MUST_CHECK struct error *debug_sections_load(struct debug_sections *sections,
                                             const struct elf_file *file, const char *suffix);
/* Opens `dwarf` over whatever `bytes` holds now. `name` is for messages. */
MUST_CHECK struct error *debug_sections_begin(struct debug_sections *sections, const char *name);
void debug_sections_free(struct debug_sections *sections);
