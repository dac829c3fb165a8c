#include "code/module.h"

#include "base/file.h"

#define CAN(module, operation) ((module)->operations && (module)->operations->operation)

bool module_prepare(struct module *module)
{
    if (CAN(module, prepare))
        module->operations->prepare(module);
    return CAN(module, prepare);
}

struct error *module_symbol(struct module *module, u64 address, struct symbol *symbol)
{
    *symbol = (struct symbol){0};
    return CAN(module, symbol) ? module->operations->symbol(module, address, symbol) : NULL;
}

struct error *module_frames(struct module *module, u64 address, source_stack *stack)
{
    stack->count = 0;
    return CAN(module, frames) ? module->operations->frames(module, address, stack) : NULL;
}

struct bytes module_code(struct module *module, u64 address)
{
    return CAN(module, code) ? module->operations->code(module, address) : (struct bytes){0};
}

struct error *module_unwind_row(struct module *module, u64 address, struct unwind_row *row)
{
    row->is_known = false;
    return CAN(module, unwind_row) ? module->operations->unwind_row(module, address, row) : NULL;
}

void module_close(struct module *module)
{
    if (module && CAN(module, close))
        module->operations->close(module);
}

bool module_has_link_addresses(const struct module *module)
{
    return module->kind != MODULE_JIT;
}

const char *module_why_no_code(const struct module *module)
{
    if (module->kind == MODULE_KERNEL)
        return "the kernel's code is not in the recording";
    if (module->kind == MODULE_JIT)
        return "the JIT did not write out its code; a jitdump holds code, a perf map does not";
    if (module->is_remnant)
        return "the file has changed, and the recording keeps only its symbols";
    return "the file has no code there";
}

const char *module_shown_path(const struct module *module)
{
    return module->kind == MODULE_JIT ? "[jit]" : module->path;
}

const char *module_short_name(const struct module *module)
{
    return path_base(module_shown_path(module));
}

const char *module_kind_name(enum module_kind kind)
{
    static const char *const names[] = {[MODULE_UNKNOWN] = "unknown",
                                        [MODULE_FILE] = "native",
                                        [MODULE_VDSO] = "vdso",
                                        [MODULE_KERNEL] = "kernel",
                                        [MODULE_JIT] = "jit"};
    return names[kind];
}
