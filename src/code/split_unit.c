#include "code/split_unit.h"

#include <dwarf.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

static u64 number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : 0;
}

static struct bytes slice(struct bytes whole, u64 offset, u64 size)
{
    if (!range_fits(offset, size, whole.size) || !size)
        return (struct bytes){0};
    return (struct bytes){whole.data + offset, size};
}

static struct error *open_package(struct split_source *source)
{
    if (source->package_tried)
        return NULL;
    source->package_tried = true;
    SCOPED(arena_free) struct arena arena = {0};
    const char *path = source->package_path;
    if (!path) {
        TRY_ALLOC(path = arena_printf(&arena, "%s.dwp", source->file->path));
        if (access(path, F_OK) != 0)
            return NULL;
    }
    TRY(elf_file_open(path, &source->package));
    return debug_sections_load(&source->package_sections, source->package, ".dwo");
}

/* The row of a unit in a package's hash table, from 1; or 0. */
static u32 find_row(const u8 *ids, const u8 *rows, u32 slot_count, u64 id)
{
    u64 mask = slot_count - 1, step = ((id >> 32) & mask) | 1;
    for (u64 tried = 0, slot = id & mask; tried < slot_count; tried++) {
        u32 row = load_u32(rows + 4 * slot);
        if (!row || load_u64(ids + 8 * slot) == id)
            return row;
        slot = (slot + step) & mask;
    }
    return 0;
}

static enum debug_section section_of_column(u32 column, u16 version)
{
    switch (column) {
    case DW_SECT_INFO:
        return DEBUG_INFO;
    case DW_SECT_ABBREV:
        return DEBUG_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DEBUG_STR_OFFSETS;
    default:
        return column == DW_SECT_RNGLISTS && version == 5 ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
    }
}

static bool take_from_package(const struct debug_sections *package, u64 id,
                              struct debug_sections *sections)
{
    struct cursor index = cursor_over(package->bytes[DEBUG_CU_INDEX], 0);
    u16 version = (u16)cursor_u32(&index);
    u64 column_count = cursor_u32(&index), unit_count = cursor_u32(&index);
    u32 slot_count = cursor_u32(&index);
    const u8 *ids = cursor_take_array(&index, slot_count, 8);
    const u8 *rows = cursor_take_array(&index, slot_count, 4);
    const u8 *columns = cursor_take_array(&index, column_count, 4);
    const u8 *offsets = cursor_take_array(&index, column_count * unit_count, 4);
    const u8 *sizes = cursor_take_array(&index, column_count * unit_count, 4);
    u32 row = index.failed ? 0 : find_row(ids, rows, slot_count, id);
    if (!row || row > unit_count)
        return false;
    for (u64 column = 0; column < column_count; column++) {
        enum debug_section which = section_of_column(load_u32(columns + 4 * column), version);
        u64 cell = 4 * ((row - 1) * column_count + column);
        if (which != DEBUG_SECTION_COUNT)
            sections->bytes[which] =
                slice(package->bytes[which], load_u32(offsets + cell), load_u32(sizes + cell));
    }
    sections->bytes[DEBUG_STR] = package->bytes[DEBUG_STR];
    return true;
}

/* Looks where the compiler wrote it, then beside the binary. */
static struct error *take_from_file(const struct split_source *source, Dwarf_Die *skeleton,
                                    const char *name, struct split_unit *unit)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *directory = text_attribute(skeleton, DW_AT_comp_dir);
    const char *binary = source->file->path, *path = name, *beside;
    if (name[0] != '/' && directory)
        TRY_ALLOC(path = arena_printf(&arena, "%s/%s", directory, name));
    TRY_ALLOC(beside = arena_printf(&arena, "%.*s%s", (int)(path_base(binary) - binary), binary,
                                    path_base(name)));
    if (access(path, F_OK) != 0 && access(beside, F_OK) == 0)
        path = beside;
    TRY(error_remedy(elf_file_open(path, &unit->file),
                     "put the .dwo file or a .dwp package beside the binary"));
    return debug_sections_load(&unit->sections, unit->file, ".dwo");
}

static void inherit_from_skeleton(const struct split_source *source, Dwarf_Die *skeleton,
                                  struct split_unit *unit)
{
    struct bytes addresses = source->sections->bytes[DEBUG_ADDR];
    u64 first = number_attribute(skeleton, DW_AT_addr_base) |
                number_attribute(skeleton, DW_AT_GNU_addr_base);
    unit->sections.bytes[DEBUG_ADDR] = slice(addresses, first, addresses.size - first);
    unit->sections.bytes[DEBUG_RANGES] = source->sections->bytes[DEBUG_RANGES];
    unit->ranges_base = number_attribute(skeleton, DW_AT_GNU_ranges_base);
    Dwarf_Addr base;
    unit->base_address = dwarf_lowpc(skeleton, &base) == 0 ? base : 0;
}

static bool find_root(struct split_unit *unit, u64 wanted_id)
{
    u8 type;
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(unit->sections.dwarf, cu, &cu, NULL, &type, &unit->root, NULL) == 0;) {
        u64 id;
        if (type == DW_UT_split_compile &&
            dwarf_cu_info(cu, &unit->version, NULL, NULL, NULL, &id, NULL, &unit->offset_size) ==
                0 &&
            id == wanted_id)
            return true;
    }
    return false;
}

struct error *split_unit_open(struct split_source *source, Dwarf_Die *skeleton,
                              struct split_unit **unit)
{
    *unit = NULL;
    const char *name = text_attribute(skeleton, DW_AT_dwo_name);
    name = name ? name : text_attribute(skeleton, DW_AT_GNU_dwo_name);
    u64 id;
    if (!name || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) != 0)
        return NULL;
    OWNED(split_unit) result = NULL;
    TRY_ALLOC(result = calloc(1, sizeof *result));
    TRY(open_package(source));
    if (!take_from_package(&source->package_sections, id, &result->sections))
        TRY(take_from_file(source, skeleton, name, result));
    inherit_from_skeleton(source, skeleton, result);
    TRY(debug_sections_begin(&result->sections, name));
    if (!find_root(result, id))
        return error_new("%s comes from another build", name);
    *unit = TAKE(result);
    return NULL;
}

void split_unit_close(struct split_unit *unit)
{
    if (!unit)
        return;
    debug_sections_free(&unit->sections);
    elf_file_close(unit->file);
    free(unit);
}

void split_source_free(struct split_source *source)
{
    debug_sections_free(&source->package_sections);
    elf_file_close(source->package);
}

static u64 range_list_offset(const struct split_unit *unit, Dwarf_Attribute *attribute)
{
    Dwarf_Word value = 0;
    dwarf_formudata(attribute, &value);
    if (dwarf_whatform(attribute) != DW_FORM_rnglistx)
        return unit->version < 5 ? unit->ranges_base + value : value;
    u64 header_size = unit->offset_size == 8 ? 20 : 12;
    struct cursor table = cursor_over(unit->sections.bytes[DEBUG_RNGLISTS], 0);
    cursor_seek(&table, header_size + value * unit->offset_size);
    return header_size + (unit->offset_size == 8 ? cursor_u64(&table) : cursor_u32(&table));
}

ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *entry, ptrdiff_t position,
                            Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
    Dwarf_Attribute attribute;
    if (position || !dwarf_attr(entry, DW_AT_ranges, &attribute))
        return dwarf_ranges(entry, position, base, start, end);
    /* Resuming at the list's start lets us supply the base address. At offset 0 libdw starts
     * afresh, from a base of 0. */
    *base = unit->base_address;
    ptrdiff_t offset = (ptrdiff_t)range_list_offset(unit, &attribute);
    position = dwarf_ranges(entry, offset, base, start, end);
    if (offset == 0 && position > 0 && *base == 0) {
        *base = unit->base_address;
        *start += *base;
        *end += *base;
    }
    return position;
}
