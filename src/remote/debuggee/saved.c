#include "remote/debuggee/saved.h"

#include "base/file.h"
#include "code/elf_file.h"
#include "remote/protocol/packet.h"

static bool is_vdso(const struct saved_module *module)
{
    return same_text(module->mapped.path, "[vdso]");
}

/* A shared library can have an entry point and an interpreter too, but not this flag. */
static bool is_marked_pie(struct bytes dynamic)
{
    for (struct cursor cursor = cursor_over(dynamic, 0); cursor_left(&cursor);) {
        u64 tag = cursor_u64(&cursor), value = cursor_u64(&cursor);
        if (tag == DT_DEBUG || (tag == DT_FLAGS_1 && value & DF_1_PIE))
            return true;
    }
    return false;
}

static void read_segment(struct saved_module *module, const struct elf_segment *segment)
{
    struct cursor image = cursor_over(module->mapped.image, 0);
    cursor_seek(&image, segment->offset);
    struct cursor content = cursor_split(&image, segment->file_size);
    if (segment->type == PT_INTERP)
        module->interpreter = cursor_text(&content);
    if (segment->type == PT_DYNAMIC) {
        module->dynamic = module->mapped.bias + segment->address;
        module->is_program |= is_marked_pie(cursor_bytes(&content, cursor_left(&content)));
    }
}

static struct error *add_module(struct saved *saved, const struct history_module *mapped)
{
    OWNED(elf_file) file = NULL;
    TRY(elf_file_open_memory(mapped->path, mapped->image, &file));
    if (!file->is_64_bit || file->machine != EM_X86_64)
        return error_new("%s is not for x86-64", mapped->path);
    struct saved_module module = {
        .mapped = *mapped,
        .entry = mapped->bias + file->entry,
        .header_table =
            mapped->load_address + load_u64(file->image.data + offsetof(Elf64_Ehdr, e_phoff)),
        .header_count = file->segments.count,
        .is_program = file->type == ET_EXEC,
    };
    vec_for_each (segment, &file->segments)
        read_segment(&module, segment);
    return vec_push(&saved->modules, module);
}

static struct error *find_modules(struct saved *saved, const char *path, struct warnings *warnings)
{
    AUTO_VEC history_module_vec mapped = {0};
    TRY(history_modules(saved->main_thread, &mapped));
    vec_for_each (module, &mapped)
        warnings_add_error(warnings, add_module(saved, module));
    vec_for_each (module, &saved->modules)
        if (module->is_program && !saved->program)
            saved->program = module;
    if (!saved->program)
        return error_remedy(error_new("%s: cannot find the program that it traced", path),
                            "the program must be at the path where it ran, and unchanged");
    return NULL;
}

static void warn_of_other_processes(const struct saved *saved, struct warnings *warnings)
{
    size_t others = 0;
    vec_for_each (thread, &saved->history->threads)
        others += (*thread)->pid != saved->main_thread->pid;
    if (others)
        warnings_add(warnings,
                     "serving process %u alone; 'perfloom history --tid' shows the %zu threads of "
                     "other processes",
                     saved->main_thread->pid, others);
}

struct error *saved_open(const char *path, struct warnings *warnings, struct saved **saved)
{
    OWNED(saved) opened = NULL;
    TRY_ALLOC(opened = calloc(1, sizeof *opened));
    TRY(history_open(path, NULL, warnings, &opened->history));
    opened->main_thread = history_main_thread(opened->history);
    if (!opened->main_thread)
        return error_remedy(error_new("%s holds no trace", path), "make one with 'perfloom trace'");
    TRY(find_modules(opened, path, warnings));
    warn_of_other_processes(opened, warnings);
    *saved = TAKE(opened);
    return NULL;
}

void saved_close(struct saved *saved)
{
    if (saved->history)
        history_close(saved->history);
    vec_free(&saved->modules);
    free(saved);
}

static void write_entry(struct output *output, u64 key, u64 value)
{
    output_u64(output, key);
    output_u64(output, value);
}

void saved_write_auxv(const struct saved *saved, struct output *output)
{
    const struct saved_module *program = saved->program;
    write_entry(output, AT_PHDR, program->header_table);
    write_entry(output, AT_PHENT, sizeof(Elf64_Phdr));
    write_entry(output, AT_PHNUM, program->header_count);
    write_entry(output, AT_ENTRY, program->entry);
    vec_for_each (module, &saved->modules) {
        if (is_vdso(module))
            write_entry(output, AT_SYSINFO_EHDR, module->mapped.load_address);
        else if (program->interpreter &&
                 same_text(path_base(program->interpreter), path_base(module->mapped.path)))
            write_entry(output, AT_BASE, module->mapped.bias);
    }
    write_entry(output, AT_NULL, 0);
}

size_t saved_read_linker_state(u64 address, void *buffer, size_t size)
{
    /* The pointer; then the version, the list, the breakpoint's place, and a state of 0: at rest.
     */
    static const u64 words[64] = {SAVED_LINKER_ADDRESS + 8, 1, SAVED_LINKER_ADDRESS + 64,
                                  SAVED_LINKER_ADDRESS};
    u64 offset = address - SAVED_LINKER_ADDRESS;
    if (offset >= sizeof words)
        return 0;
    size = MIN(size, sizeof words - offset);
    memcpy(buffer, (const u8 *)words + offset, size);
    return size;
}

void saved_write_libraries(const struct saved *saved, struct output *xml)
{
    output_text(xml, "<library-list-svr4 version=\"1.0\">");
    vec_for_each (module, &saved->modules) {
        if (module == saved->program || is_vdso(module))
            continue;
        output_text(xml, "<library name=\"");
        field_write_xml(xml, module->mapped.path);
        /* The trace has no link map, so any address that differs between libraries stands in. */
        output_printf(xml,
                      "\" lmid=\"0x0\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64
                      "\" l_ld=\"0x%" PRIx64 "\"/>",
                      module->mapped.load_address, module->mapped.bias, module->dynamic);
    }
    output_text(xml, "</library-list-svr4>");
}
