/* The subject with other pseudo probes, through all of profgen. The input is the size of
 * .pseudo_probe_desc in two bytes, that section, and then .pseudo_probe. */
#include "base/cursor.h"
#include "base/output.h"
#include "code/elf_file.h"
#include "conversion.h"

#define COUNTERS CORPUS_FOLDER "/unsymbolized_profile/seed-probes-"

/* The new content goes to the end of the image. */
static void replace_section(const struct elf_file *file, const char *name, struct bytes content,
                            struct output *image)
{
    const struct elf_section *section = elf_file_section(file, name);
    REQUIRE(section);
    u8 *header = image->buffer.items + load_u64(file->image.data + offsetof(Elf64_Ehdr, e_shoff)) +
                 (size_t)(section - file->sections.items) * sizeof(Elf64_Shdr);
    memcpy(header + offsetof(Elf64_Shdr, sh_offset), &(u64){output_size(image)}, sizeof(u64));
    memcpy(header + offsetof(Elf64_Shdr, sh_size), &(u64){content.size}, sizeof(u64));
    output_write(image, content.data, content.size);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size}, 0);
    struct bytes descriptions = cursor_bytes(&input, cursor_u16(&input));
    struct bytes probes = cursor_bytes(&input, cursor_left(&input));
    if (input.failed)
        return 0;
    OWNED(elf_file) subject = NULL;
    REQUIRE_OK(elf_file_open(SUBJECT_WITH_PROBES, &subject));
    AUTO_OUTPUT struct output image = {0};
    output_write(&image, subject->image.data, subject->image.size);
    replace_section(subject, ".pseudo_probe_desc", descriptions, &image);
    replace_section(subject, ".pseudo_probe", probes, &image);

    AUTO_MEMORY_FILE struct memory_file binary = memory_file_open(output_content(&image));
    convert_file(binary.path, FROM_COUNTERS, COUNTERS "flat", size);
    convert_file(binary.path, FROM_COUNTERS, COUNTERS "context", size);
    return 0;
}
