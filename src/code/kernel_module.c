#include "code/kernel_module.h"

#include <stdio.h>

#include "formats/mapping_name.h"

struct kernel_module {
    struct module module;
    struct symbol_table symbols;
    u64 shift;      /* from the recording's addresses to the list's */
    u64 usable_end; /* in the list's addresses */
};

static struct error *find_symbol(struct module *module, u64 address, struct symbol *symbol)
{
    const struct kernel_module *kernel = (struct kernel_module *)module;
    if (address + kernel->shift < kernel->usable_end)
        *symbol = symbol_table_find(&kernel->symbols, address + kernel->shift);
    symbol->start -= kernel->shift;
    return NULL;
}

static void close_module(struct module *module)
{
    symbol_table_free(&((struct kernel_module *)module)->symbols);
    free(module);
}

static const struct module_operations operations = {.symbol = find_symbol, .close = close_module};

/* From the text, since the table keeps only one name for each address. 0 when absent. */
static u64 address_of(struct bytes kallsyms, const char *name)
{
    enum { ADDRESS_AND_TYPE = sizeof "0123456789abcdef T" - 1 };
    char line_end[64];
    snprintf(line_end, sizeof line_end, " %s\n", name);
    const u8 *found = memmem(kallsyms.data, kallsyms.size, line_end, strlen(line_end));
    if (!found || found - kallsyms.data < ADDRESS_AND_TYPE)
        return 0;
    return strtoull((const char *)found - ADDRESS_AND_TYPE, NULL, 16);
}

struct error *kernel_module_open(struct bytes kallsyms, const char *anchor, u64 anchor_address,
                                 struct module **module)
{
    struct kernel_module *kernel = malloc(sizeof *kernel);
    TRY_ALLOC(kernel);
    *kernel = (struct kernel_module){
        .module = {.operations = &operations, .kind = MODULE_KERNEL, .path = KERNEL_MAPPING_NAME},
        .usable_end = UINT64_MAX};
    struct error *error = symbol_table_add_kallsyms(&kernel->symbols, kallsyms);
    if (error || (error = symbol_table_seal(&kernel->symbols)) || !kernel->symbols.symbols.count) {
        close_module(&kernel->module);
        *module = NULL;
        return error;
    }
    u64 listed = anchor_address ? address_of(kallsyms, anchor) : 0;
    if (listed && listed != anchor_address) {
        kernel->shift = listed - anchor_address;
        /* Loaded modules do not move together with the kernel. */
        kernel->usable_end = address_of(kallsyms, "_etext");
    }
    *module = &kernel->module;
    return NULL;
}

struct kernel_part {
    struct module module;
    struct module *kernel;
};

static struct error *find_in_kernel(struct module *module, u64 address, struct symbol *symbol)
{
    return module_symbol(((struct kernel_part *)module)->kernel, address, symbol);
}

struct module *kernel_module_part(struct arena *arena, struct module *kernel, const char *path)
{
    static const struct module_operations part_operations = {.symbol = find_in_kernel};
    struct kernel_part *part = arena_alloc(arena, sizeof *part);
    if (!part)
        return NULL;
    *part = (struct kernel_part){*kernel, kernel};
    part->module.operations = &part_operations;
    part->module.path = path;
    return &part->module;
}
