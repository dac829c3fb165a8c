#include "code/object_image.h"

#include "base/cursor.h"

struct relocation_rule {
    u16 machine;
    u32 type;
    u8 size; /* 0: of no use to a profiler */
    bool is_relative;
};

/* All that compilers put in debug and unwind sections. */
static const struct relocation_rule rules[] = {
    {EM_X86_64, R_X86_64_32, 4, false},       {EM_X86_64, R_X86_64_64, 8, false},
    {EM_X86_64, R_X86_64_32S, 4, false},      {EM_X86_64, R_X86_64_PC32, 4, true},
    {EM_X86_64, R_X86_64_PC64, 8, true},      {EM_X86_64, R_X86_64_NONE, 0, false},
    {EM_X86_64, R_X86_64_DTPOFF32, 0, false}, {EM_X86_64, R_X86_64_DTPOFF64, 0, false},
    {EM_AARCH64, R_AARCH64_ABS32, 4, false},  {EM_AARCH64, R_AARCH64_ABS64, 8, false},
    {EM_AARCH64, R_AARCH64_PREL32, 4, true},  {EM_AARCH64, R_AARCH64_PREL64, 8, true},
    {EM_AARCH64, R_AARCH64_NONE, 0, false},   {EM_AARCH64, R_AARCH64_TLS_DTPREL, 0, false},
};

const struct perfloom_object_section *
object_image_placement(const struct perfloom_object_image *source,
                       const struct elf_section *section)
{
    size_t count =
        count_up_to(source->sections, source->section_count, file_offset, section->offset);
    const struct perfloom_object_section *placed = count ? &source->sections[count - 1] : NULL;
    return placed && section->bytes.size && placed->file_offset == section->offset ? placed : NULL;
}

static struct error *place_sections(const struct perfloom_object_image *source,
                                    struct elf_file *file)
{
    u64 code_address = 0;
    bool has_code = false;
    vec_for_each (section, &file->sections) {
        const struct perfloom_object_section *placed = object_image_placement(source, section);
        if (source->section_count)
            section->address = placed ? placed->address : 0;
        if (placed)
            section->size = MIN(section->size, placed->size);
        /* RuntimeDyld may load debug sections, but DWARF refers to them by offset. */
        if (!(section->flags & SHF_ALLOC))
            section->address = 0;
        has_code |= (section->flags & SHF_EXECINSTR) && section->size;
        if (section_has_live_code(section))
            code_address = section->address;
    }
    if (has_code && !code_address)
        return error_new(
            "the object's code has no address; give the object as it is after linking");
    /* Any place will do from which its 32-bit pointers reach the code. */
    vec_for_each (section, &file->sections)
        if (file->type == ET_REL && !section->address && same_text(section->name, ".eh_frame"))
            section->address = code_address;
    return NULL;
}

static struct error *read_symbols(struct object_image *image)
{
    const struct elf_file *file = image->file;
    TRY(elf_file_symbols(file, SHT_SYMTAB, &image->symbols));
    if (!image->symbols.count)
        TRY(elf_file_symbols(file, SHT_DYNSYM, &image->symbols));
    vec_for_each (symbol, &image->symbols)
        if (file->type == ET_REL && symbol->section < file->sections.count)
            symbol->address += file->sections.items[symbol->section].address;
    return NULL;
}

static bool apply(struct object_image *image, const struct elf_section *target,
                  const Elf64_Rela *relocation)
{
    const struct relocation_rule *rule = rules, *end = rules + COUNT_OF(rules);
    while (rule < end && (rule->machine != image->file->machine ||
                          rule->type != ELF64_R_TYPE(relocation->r_info)))
        rule++;
    size_t symbol = ELF64_R_SYM(relocation->r_info);
    if (rule == end || symbol >= image->symbols.count ||
        !range_fits(relocation->r_offset, rule->size, target->bytes.size))
        return false;
    u64 value = image->symbols.items[symbol].address + (u64)relocation->r_addend;
    if (rule->is_relative)
        value -= target->address + relocation->r_offset;
    memcpy(image->copy + target->offset + relocation->r_offset, &value, rule->size);
    return true;
}

/* A damaged object could otherwise have its relocations overwrite the ends of names. */
static bool overlaps_names(const struct elf_file *file, const struct elf_section *target)
{
    vec_for_each (section, &file->sections)
        if (section->type == SHT_STRTAB && section->offset < target->offset + target->bytes.size &&
            target->offset < section->offset + section->bytes.size)
            return true;
    return false;
}

static bool relocate(struct object_image *image, const struct elf_section *relocations,
                     const struct elf_section *target)
{
    if (relocations->type != SHT_RELA || !image->file->is_64_bit || image->file->is_big_endian ||
        (target->flags & SHF_COMPRESSED) || !target->bytes.data ||
        relocations->bytes.size != relocations->size || overlaps_names(image->file, target))
        return false;
    for (struct cursor cursor = cursor_over(relocations->bytes, 0); cursor_left(&cursor);) {
        Elf64_Rela relocation;
        cursor_read(&cursor, &relocation, sizeof relocation);
        if (cursor.failed || !apply(image, target, &relocation))
            return false;
    }
    return true;
}

static void relocate_all(struct object_image *image, struct warnings *warnings)
{
    const struct elf_file *file = image->file;
    vec_for_each (section, &file->sections) {
        if ((section->type != SHT_RELA && section->type != SHT_REL) ||
            section->info >= file->sections.count)
            continue;
        const struct elf_section *target = &file->sections.items[section->info];
        bool is_dwarf = starts_with(target->name, ".debug_");
        if ((!is_dwarf && !same_text(target->name, ".eh_frame")) ||
            relocate(image, section, target))
            continue;
        *(is_dwarf ? &image->has_broken_dwarf : &image->has_broken_eh_frame) = true;
        warnings_add(warnings,
                     "the object's functions lack %s: its %s is compressed, damaged, or for a "
                     "processor other than x86-64 and AArch64",
                     is_dwarf ? "lines" : "unwind information", target->name);
    }
}

struct error *object_image_read(const struct perfloom_object_image *source,
                                struct warnings *warnings, struct object_image *image)
{
    TRY_ALLOC(image->copy = malloc(source->size + 1));
    memcpy(image->copy, source->bytes, source->size);
    TRY(elf_file_open_memory("the object", (struct bytes){image->copy, source->size},
                             &image->file));
    if (source->section_count && image->file->type != ET_REL)
        return error_new("only a relocatable object's sections can be given addresses");
    TRY(place_sections(source, image->file));
    TRY(read_symbols(image));
    if (image->file->type == ET_REL)
        relocate_all(image, warnings);
    return NULL;
}

void object_image_free(struct object_image *image)
{
    elf_file_close(image->file);
    vec_free(&image->symbols);
    free(image->copy);
    *image = (struct object_image){0};
}
