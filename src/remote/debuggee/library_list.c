#include "remote/debuggee/library_list.h"

#include <limits.h>
#include <link.h>

#include "kernel/auxv.h"
#include "remote/protocol/packet.h"

/* The lists are the program's to damage, so they may have no end. */
enum { MOST_ENTRIES = 1 << 12, MOST_NAME_SPACES = 16 };

void library_list_add(struct output *xml, const struct listed_library *library)
{
    output_text(xml, "<library name=\"");
    field_write_xml(xml, library->path);
    output_printf(xml,
                  "\" lmid=\"0x%" PRIx64 "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64
                  "\" l_ld=\"0x%" PRIx64 "\"/>",
                  library->name_space, library->link_map, library->bias, library->dynamic);
}

static struct error *fetch(const struct memory_reader *memory, u64 address, void *buffer,
                           size_t size)
{
    if (memory->read(memory->context, address, buffer, size) == size)
        return NULL;
    return error_new("cannot read the list of libraries at 0x%" PRIx64, address);
}

/* Gives 0 for a program that no dynamic linker has loaded. */
static struct error *find_linker_state(struct bytes auxv, const struct memory_reader *memory,
                                       u64 *state)
{
    u64 table = auxv_value(auxv, AT_PHDR), bias = 0, dynamic = 0;
    *state = 0;
    if (!auxv_value(auxv, AT_BASE))
        return NULL;
    for (u64 i = 0; i < MIN(auxv_value(auxv, AT_PHNUM), MOST_ENTRIES); i++) {
        Elf64_Phdr header;
        TRY(fetch(memory, table + i * sizeof header, &header, sizeof header));
        if (header.p_type == PT_PHDR)
            bias = table - header.p_vaddr;
        if (header.p_type == PT_DYNAMIC)
            dynamic = header.p_vaddr;
    }
    Elf64_Dyn entry = {.d_tag = DT_NEEDED};
    for (u64 i = 0; i < MOST_ENTRIES && entry.d_tag != DT_NULL && entry.d_tag != DT_DEBUG; i++)
        TRY(fetch(memory, bias + dynamic + i * sizeof entry, &entry, sizeof entry));
    *state = entry.d_tag == DT_DEBUG ? entry.d_un.d_ptr : 0;
    return *state ? NULL : error_new("the dynamic linker has not listed the libraries");
}

static struct error *add_name_space(struct output *xml, const struct memory_reader *memory,
                                    u64 name_space, u64 next)
{
    for (size_t i = 0; next && i < MOST_ENTRIES; i++) {
        struct link_map entry;
        char path[PATH_MAX] = "";
        TRY(fetch(memory, next, &entry, sizeof entry));
        memory->read(memory->context, (uintptr_t)entry.l_name, path, sizeof path - 1);
        if (*path)
            library_list_add(xml, &(struct listed_library){path, name_space, next, entry.l_addr,
                                                           (uintptr_t)entry.l_ld});
        next = (uintptr_t)entry.l_next;
    }
    return next ? error_new("the list of libraries has over %d entries", MOST_ENTRIES) : NULL;
}

struct error *library_list_add_loaded(struct output *xml, struct bytes auxv,
                                      const struct memory_reader *memory)
{
    u64 next;
    TRY(find_linker_state(auxv, memory, &next));
    for (size_t i = 0; next && i < MOST_NAME_SPACES; i++) {
        struct r_debug state;
        u64 address = next;
        TRY(fetch(memory, address, &state, sizeof state));
        TRY(add_name_space(xml, memory, address, (uintptr_t)state.r_map));
        next = 0;
        if (state.r_version >= 2) /* the next one of dlmopen() follows it */
            TRY(fetch(memory, address + sizeof state, &next, sizeof next));
    }
    return NULL;
}
