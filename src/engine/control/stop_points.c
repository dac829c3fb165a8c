#include "engine/control/stop_points.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "code/debug_file.h"
#include "code/demangle.h"

struct stop_point {
    u64 device, inode, file_offset;
    enum stop_point_kind kind;
};

static u64 device_of(const struct proc_mapping *mapping)
{
    return (u64)mapping->device_major << 32 | mapping->device_minor;
}

static bool is_wanted(const char *wanted, const char *symbol, struct arena *arena)
{
    size_t length = strlen(wanted);
    if (strncmp(symbol, wanted, length) == 0 && (!symbol[length] || symbol[length] == '@'))
        return true;
    const char *last_part = strrchr(wanted, ':') ? strrchr(wanted, ':') + 1 : wanted;
    bool is_plain =
        !strpbrk(last_part, "<~ ") && !starts_with(last_part, "operator") && last_part == wanted;
    if (symbol[0] != '_' || strchr(symbol, '.') || (is_plain && !strstr(symbol, last_part)))
        return false;
    const char *readable = demangle(symbol, false, arena);
    return readable && same_text(readable, wanted);
}

static struct error *add_point(struct stop_points *points, const struct elf_file *file, u64 address,
                               struct stop_point point)
{
    vec_for_each (segment, &file->segments) {
        point.file_offset = address - segment->address + segment->offset;
        if (segment->type == PT_LOAD && address - segment->address < segment->file_size)
            return vec_push(&points->in_files, point);
    }
    return NULL;
}

static struct error *search_symbols(struct stop_points *points, const struct elf_file *file,
                                    const struct proc_mapping *mapping)
{
    AUTO_VEC elf_symbol_vec symbols = {0};
    SCOPED(arena_free) struct arena names = {0};
    OWNED(elf_file) debug_file = NULL;
    if (!elf_file_section(file, ".symtab"))
        TRY(debug_file_open(file, "", NULL, &debug_file));
    TRY(elf_file_symbols(debug_file ? debug_file : file, SHT_SYMTAB, &symbols));
    TRY(elf_file_symbols(file, SHT_DYNSYM, &symbols));
    vec_for_each (symbol, &symbols) {
        struct stop_point point = {device_of(mapping), mapping->inode, 0, STOP_POINT_WANTED};
        if ((symbol->type != STT_FUNC && symbol->type != STT_NOTYPE) ||
            symbol->section == SHN_UNDEF)
            continue;
        if (!is_wanted(points->name, symbol->name, &names))
            point.kind =
                same_text(symbol->name, "_dl_debug_state") ? STOP_POINT_LOADER : STOP_POINT_NONE;
        if (point.kind != STOP_POINT_NONE)
            TRY(add_point(points, file, symbol->address, point));
    }
    return NULL;
}

static struct error *read_file_once(struct stop_points *points, pid_t pid,
                                    const struct proc_mapping *mapping)
{
    if (map_find(&points->files_read, device_of(mapping), mapping->inode))
        return NULL;
    TRY(map_set(&points->files_read, device_of(mapping), mapping->inode, true));
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/root%s", pid, mapping->path);
    OWNED(elf_file) file = NULL;
    return error_discard(elf_file_open(path, &file)) ? NULL : search_symbols(points, file, mapping);
}

struct placement {
    struct tracing *tracing;
    pid_t pid;
    u64 asked;
    enum stop_point_kind kind;
};

static struct error *place(struct stop_points *points, struct placement *placement, u64 address,
                           enum stop_point_kind kind)
{
    points->was_found |= kind == STOP_POINT_WANTED;
    if (address == placement->asked && placement->kind != STOP_POINT_WANTED)
        placement->kind = kind;
    return tracing_add_breakpoint(placement->tracing, placement->pid, address);
}

static struct error *place_in_mapping(struct stop_points *points, struct placement *placement,
                                      const struct proc_mapping *mapping)
{
    u64 size = mapping->end - mapping->start;
    u64 address = starts_with(points->name, "0x") ? strtoull(points->name, NULL, 16) : 0;
    if (address - mapping->start < size)
        TRY(place(points, placement, address, STOP_POINT_WANTED));
    if (mapping->path[0] != '/')
        return NULL;
    TRY(read_file_once(points, placement->pid, mapping));
    vec_for_each (point, &points->in_files)
        if (point->device == device_of(mapping) && point->inode == mapping->inode &&
            point->file_offset - mapping->offset < size)
            TRY(place(points, placement, mapping->start + point->file_offset - mapping->offset,
                      point->kind));
    return NULL;
}

struct error *stop_points_set(struct stop_points *points, struct tracing *tracing, pid_t pid,
                              u64 address, enum stop_point_kind *kind)
{
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    struct placement placement = {tracing, pid, address, STOP_POINT_NONE};
    TRY(proc_maps_read(pid, &maps));
    vec_for_each (mapping, &maps.mappings)
        if (mapping->protection & PROT_EXEC)
            TRY(place_in_mapping(points, &placement, mapping));
    *kind = placement.kind;
    return NULL;
}

void stop_points_free(struct stop_points *points)
{
    vec_free(&points->in_files);
    map_free(&points->files_read);
}
