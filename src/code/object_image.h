/* A private copy of an ELF object that a JIT has linked in memory. Linkers relocate only what runs,
 * so here the debug and unwind sections are relocated too, and read like those of an executable. */
#pragma once

#include <perfloom/object.h>

#include "base/warnings.h"
#include "code/elf_file.h"

/* All zeros is an empty one. */
struct object_image {
    struct elf_file *file;  /* its sections have their final addresses, or 0 if not loaded */
    elf_symbol_vec symbols; /* with final addresses */
    bool has_broken_dwarf, has_broken_eh_frame;
    u8 *copy;
};

/* Free `image` on failure too. */
MUST_CHECK struct error *object_image_read(const struct perfloom_object_image *source,
                                           struct warnings *warnings, struct object_image *image);
void object_image_free(struct object_image *image);

/* What the host said of a section, or NULL. */
const struct perfloom_object_section *
object_image_placement(const struct perfloom_object_image *source,
                       const struct elf_section *section);

static inline bool section_has_live_code(const struct elf_section *section)
{
    return (section->flags & SHF_EXECINSTR) && section->address && section->size;
}
