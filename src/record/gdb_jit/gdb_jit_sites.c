#include "record/gdb_jit/gdb_jit_sites.h"

#include "code/gdb_jit_list.h"

static u32 kind_of(const void *context, const struct elf_symbol *symbol)
{
    (void)context;
    if (same_text(symbol->name, GDB_JIT_DESCRIPTOR))
        return SITE_DESCRIPTOR;
    if (symbol->type != STT_FUNC)
        return SITE_NONE;
    if (same_text(symbol->name, GDB_JIT_HOOK))
        return SITE_HOOK;
    return same_text(symbol->name, LOADER_HOOK) ? SITE_LOADER : SITE_NONE;
}

struct error *gdb_jit_sites_find(struct live_symbols *finder, pid_t tid, live_symbol_vec *sites)
{
    finder->kind_of = kind_of;
    struct error *error = live_symbols_find(finder, tid, sites);
    size_t kept = 0;
    vec_for_each (site, sites)
        if (!site->is_shared && (site->kind == SITE_DESCRIPTOR || site->to_return))
            sites->items[kept++] = *site;
    sites->count = kept;
    return error;
}
