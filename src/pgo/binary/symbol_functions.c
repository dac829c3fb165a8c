#include "pgo/binary/symbol_functions.h"

#include "base/map.h"
#include "code/plt.h"

struct numbered_symbol {
    const struct elf_symbol *symbol;
    const char *file;
};

static int compare_numbered(const void *a, const void *b)
{
    const struct elf_symbol *left = ((const struct numbered_symbol *)a)->symbol;
    const struct elf_symbol *right = ((const struct numbered_symbol *)b)->symbol;
    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left, right);
}

static struct error *next_number(struct map *counts, const char *name, const char *file,
                                 u32 *number)
{
    struct map_entry *count;
    TRY_ALLOC(count = map_get(counts, hash_bytes(name, strlen(name)),
                              file ? hash_bytes(file, strlen(file)) : 0));
    *number = (u32)++count->value;
    return NULL;
}

static struct error *add_function(struct symbol_functions *functions,
                                  const struct instruction_map *code,
                                  struct symbol_function function, u64 address, u64 size)
{
    function.start = code_offset_of(code, address);
    u64 room = code->size - function.start;
    function.end = function.start + (code_offset)(size ? MIN(size, room) : room);
    return function.start == EXTERNAL ? NULL : vec_push(&functions->all, function);
}

/* BOLT numbers local symbols of every type, in the order of their addresses. */
static struct error *add_symbols(struct symbol_functions *functions, const elf_symbol_vec *symbols,
                                 const struct instruction_map *code)
{
    AUTO_VEC VEC(struct numbered_symbol) sorted = {0};
    const char *file = NULL;
    vec_for_each (symbol, symbols) {
        if (symbol->type == STT_FILE)
            file = symbol->name[0] ? symbol->name : NULL;
        else if (symbol->section != SHN_UNDEF && symbol->name[0])
            TRY(vec_push(&sorted, (struct numbered_symbol){symbol, file}));
    }
    vec_sort(&sorted, compare_numbered);
    SCOPED(map_free) struct map counts = {0};
    vec_for_each (item, &sorted) {
        const struct elf_symbol *symbol = item->symbol;
        struct symbol_function function = {.position = (u32)(symbol - symbols->items),
                                           .name = symbol->name};
        if (symbol->binding == STB_LOCAL)
            TRY(next_number(&counts, symbol->name, NULL, &function.number));
        if (symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC)
            continue;
        if (symbol->binding == STB_LOCAL && (function.file = item->file))
            TRY(next_number(&counts, symbol->name, item->file, &function.number_in_file));
        TRY(add_function(functions, code, function, symbol->address, symbol->size));
    }
    return NULL;
}

static struct error *add_stubs(struct symbol_functions *functions, const struct elf_file *file,
                               const struct instruction_map *code)
{
    SCOPED(symbol_table_free) struct symbol_table stubs = {0};
    TRY(plt_add_symbols(&stubs, file, &(struct symbol_table){0}));
    vec_for_each (stub, &stubs.symbols) {
        const char *name = stub->symbol.name;
        if (!ends_with(name, "@plt"))
            continue;
        TRY_ALLOC(name = arena_copy(&functions->names, name, strlen(name) - strlen("@plt")));
        TRY(add_function(functions, code, (struct symbol_function){.name = name, .is_stub = true},
                         stub->symbol.start, stub->symbol.size));
    }
    return NULL;
}

static int compare_functions(const void *a, const void *b)
{
    const struct symbol_function *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(right->position, left->position);
}

static u64 section_end(const struct elf_file *file, u64 address)
{
    vec_for_each (section, &file->sections)
        if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
            return section->address + section->size;
    return address;
}

struct error *symbol_functions_read(struct symbol_functions *functions, const struct elf_file *file,
                                    const struct elf_file *owner,
                                    const struct instruction_map *code)
{
    AUTO_VEC elf_symbol_vec symbols = {0};
    TRY(elf_file_symbols(owner, SHT_SYMTAB, &symbols));
    if (!symbols.count)
        TRY(elf_file_symbols(owner, SHT_DYNSYM, &symbols));
    TRY(add_symbols(functions, &symbols, code));
    TRY(add_stubs(functions, file, code));
    vec_sort(&functions->all, compare_functions);
    code_offset limit = code->size;
    for (size_t i = functions->all.count; i-- > 0;) {
        struct symbol_function *function = &functions->all.items[i];
        if (function != vec_last(&functions->all) && function[1].start != function->start)
            limit = function[1].start;
        if (function->end == code->size) /* it has no size */
            function->end = (code_offset)MIN(
                section_end(file, code->origin + function->start) - code->origin, code->size);
        function->end = MIN(function->end, limit);
    }
    return NULL;
}

void symbol_functions_free(struct symbol_functions *functions)
{
    vec_free(&functions->all);
    arena_free(&functions->names);
}

static void write_escaped(const char *text, struct output *output)
{
    for (; *text; text++) {
        if (*text == ' ' || *text == '\\')
            output_char(output, '\\');
        output_char(output, *text == '\n' ? '?' : *text);
    }
}

void symbol_function_write_bolt_name(const struct symbol_function *function, bool with_file,
                                     struct output *output)
{
    write_escaped(function->name, output);
    if (function->is_stub) {
        output_text(output, "@PLT");
    } else if (with_file && function->file) {
        output_char(output, '/');
        write_escaped(function->file, output);
        output_printf(output, "/%u", function->number_in_file);
    } else if (function->number) {
        output_printf(output, "/%u", function->number);
    }
}
