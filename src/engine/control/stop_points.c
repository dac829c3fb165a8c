#include "engine/control/stop_points.h"

#include <sys/mman.h>

#include "code/demangle.h"

static bool is_wanted(const char *wanted, const char *symbol)
{
    size_t length = strlen(wanted);
    if (strncmp(symbol, wanted, length) == 0 && (!symbol[length] || symbol[length] == '@'))
        return true;
    const char *last_part = strrchr(wanted, ':') ? strrchr(wanted, ':') + 1 : wanted;
    bool is_plain =
        !strpbrk(last_part, "<~ ") && !starts_with(last_part, "operator") && last_part == wanted;
    if (symbol[0] != '_' || strchr(symbol, '.') || (is_plain && !strstr(symbol, last_part)))
        return false;
    SCOPED(arena_free) struct arena arena = {0};
    const char *readable = demangle(symbol, false, &arena);
    return readable && same_text(readable, wanted);
}

static u32 kind_of(const void *name, const struct elf_symbol *symbol)
{
    if (symbol->type != STT_FUNC && symbol->type != STT_NOTYPE)
        return STOP_POINT_NONE;
    if (is_wanted(name, symbol->name))
        return STOP_POINT_WANTED;
    return same_text(symbol->name, LOADER_HOOK) ? STOP_POINT_LOADER : STOP_POINT_NONE;
}

static struct error *add_address(const char *name, pid_t pid, live_symbol_vec *found)
{
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    TRY(proc_maps_read(pid, &maps));
    struct live_symbol point = {
        .kind = STOP_POINT_WANTED, .address = strtoull(name, NULL, 16), .is_code = true};
    const struct proc_mapping *mapping = proc_maps_find(&maps, point.address);
    return mapping && (mapping->protection & PROT_EXEC) ? vec_push(found, point) : NULL;
}

struct error *stop_points_set(struct stop_points *points, struct tracing *tracing, pid_t pid,
                              u64 address, enum stop_point_kind *kind)
{
    AUTO_VEC live_symbol_vec found = {0};
    points->symbols.kind_of = kind_of;
    points->symbols.context = points->name;
    TRY(live_symbols_find(&points->symbols, pid, &found));
    if (starts_with(points->name, "0x"))
        TRY(add_address(points->name, pid, &found));
    *kind = STOP_POINT_NONE;
    vec_for_each (point, &found) {
        if (!point->is_code)
            continue;
        points->was_found |= point->kind == STOP_POINT_WANTED;
        if (point->address == address && *kind != STOP_POINT_WANTED)
            *kind = point->kind;
        TRY(tracing_add_breakpoint(tracing, pid, point->address));
    }
    return NULL;
}

void stop_points_free(struct stop_points *points)
{
    live_symbols_free(&points->symbols);
}
