#include "record/gdb_jit/gdb_jit_sites.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "code/elf_file.h"
#include "code/gdb_jit_list.h"
#include "kernel/proc_maps.h"

/* With link-time addresses, which are 0 for what the file does not have. */
struct module_sites {
    u64 code_offset, code_address; /* of its first executable segment */
    struct gdb_jit_site sites[SITE_KINDS];
};

/* Any byte of the right value will do, even inside another instruction. */
static struct gdb_jit_site function_site(const struct elf_file *file,
                                         const struct module_sites *module,
                                         enum gdb_jit_site_kind kind, u64 address)
{
    enum { RET = 0xc3 };
    struct bytes function = elf_file_bytes_at(file, address);
    struct bytes code = elf_file_bytes_at(file, module->code_address);
    for (size_t i = 0; function.size && i < code.size; i++)
        if (code.data[i] == RET && module->code_address + i != address)
            return (struct gdb_jit_site){kind, address, function.data[0],
                                         (i64)(module->code_address + i - address)};
    return (struct gdb_jit_site){0};
}

static void note_symbol(const struct elf_file *file, const struct elf_symbol *symbol,
                        struct module_sites *module)
{
    static const char *const names[SITE_KINDS] = {"_dl_debug_state", GDB_JIT_HOOK,
                                                  GDB_JIT_DESCRIPTOR};
    for (enum gdb_jit_site_kind kind = 0; kind < SITE_KINDS; kind++) {
        if (symbol->section == SHN_UNDEF || !same_text(symbol->name, names[kind]))
            continue;
        if (kind == SITE_DESCRIPTOR)
            module->sites[kind] = (struct gdb_jit_site){.kind = kind, .address = symbol->address};
        else if (symbol->type == STT_FUNC)
            module->sites[kind] = function_site(file, module, kind, symbol->address);
    }
}

/* NULL for what is no ELF file. Only a privileged user can open one that has been deleted. */
static struct elf_file *open_module(pid_t tid, const struct proc_mapping *mapping)
{
    struct elf_file *file = NULL;
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "/proc/%d/root%s", tid, mapping->path);
    if (!error_discard(elf_file_open(path, &file)))
        return file;
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
             mapping->end);
    return error_discard(elf_file_open(path, &file)) ? NULL : file;
}

static struct error *read_module(pid_t tid, const struct proc_mapping *mapping,
                                 struct module_sites *module)
{
    OWNED(elf_file) file = open_module(tid, mapping);
    if (!file || file->machine != EM_X86_64 || !file->is_64_bit)
        return NULL;
    for (size_t i = file->segments.count; i-- > 0;) {
        const struct elf_segment *segment = &file->segments.items[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X)) {
            module->code_offset = segment->offset;
            module->code_address = segment->address;
        }
    }
    AUTO_VEC elf_symbol_vec symbols = {0};
    TRY(elf_file_symbols(file, SHT_DYNSYM, &symbols));
    TRY(elf_file_symbols(file, SHT_SYMTAB, &symbols));
    vec_for_each (symbol, &symbols)
        note_symbol(file, symbol, module);
    return NULL;
}

static struct error *add_sites(struct site_finder *finder, pid_t tid,
                               const struct proc_mapping *mapping, site_vec *sites)
{
    u64 device = (u64)mapping->device_major << 32 | mapping->device_minor;
    if (!map_find(&finder->by_file, device, mapping->inode)) {
        struct module_sites module = {0};
        TRY(error_context(read_module(tid, mapping, &module), "cannot search %s", mapping->path));
        TRY(vec_push(&finder->modules, module));
        TRY(map_set(&finder->by_file, device, mapping->inode, finder->modules.count - 1));
    }
    const struct module_sites *module =
        &finder->modules.items[map_find(&finder->by_file, device, mapping->inode)->value];
    u64 skipped = module->code_offset - mapping->offset;
    if (skipped >= mapping->end - mapping->start)
        return NULL;
    for (enum gdb_jit_site_kind kind = 0; kind < SITE_KINDS; kind++) {
        struct gdb_jit_site site = module->sites[kind];
        site.address += mapping->start + skipped - module->code_address;
        if (module->sites[kind].address)
            TRY(vec_push(sites, site));
    }
    return NULL;
}

struct error *site_finder_scan(struct site_finder *finder, pid_t tid, site_vec *sites)
{
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    TRY(proc_maps_read(tid, &maps));
    sites->count = 0;
    struct error *error = NULL;
    vec_for_each (mapping, &maps.mappings)
        if (mapping->inode && (mapping->protection & PROT_EXEC) && !mapping->is_shared)
            error = error_first(error, add_sites(finder, tid, mapping, sites));
    return error;
}

void site_finder_free(struct site_finder *finder)
{
    vec_free(&finder->modules);
    map_free(&finder->by_file);
}
