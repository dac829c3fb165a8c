#include "code/uncertain_module.h"

struct uncertain_module {
    struct module module;
    struct module *function;
    const char *name;
};

static struct module *function_of(struct module *module)
{
    return ((struct uncertain_module *)module)->function;
}

static struct error *find_symbol(struct module *module, u64 address, struct symbol *symbol)
{
    TRY(module_symbol(function_of(module), address, symbol));
    if (symbol->name)
        symbol->name = ((struct uncertain_module *)module)->name;
    return NULL;
}

static struct error *find_frames(struct module *module, u64 address, source_stack *stack)
{
    return module_frames(function_of(module), address, stack);
}

static struct bytes find_code(struct module *module, u64 address)
{
    return module_code(function_of(module), address);
}

/* It has no unwind rules: those of another function would lead to the wrong callers. */
static const struct module_operations operations = {
    .symbol = find_symbol,
    .frames = find_frames,
    .code = find_code,
};

struct module *uncertain_module_open(struct arena *arena, struct module *function, const char *name,
                                     enum name_gap cause)
{
    struct uncertain_module *uncertain = arena_alloc(arena, sizeof *uncertain);
    if (!uncertain || !(name = arena_printf(arena, "%s" UNCERTAIN_MARK, name)))
        return NULL;
    *uncertain = (struct uncertain_module){*function, function, name};
    uncertain->module.operations = &operations;
    uncertain->module.gap = cause;
    uncertain->module.is_uncertain = true;
    return &uncertain->module;
}
