#include "engine/control/address_space.h"

#include "kernel/injection.h"

struct error *address_space_create(const struct trace_sink *sink, pid_t pid, u32 version,
                                   struct address_space **created)
{
    AUTO_FREE struct address_space *space = calloc(1, sizeof *space);
    TRY_ALLOC(space);
    struct announcer *announcer = &space->view.announcer;
    announcer->version = version;
    if (sink->code) {
        announcer->sink = sink;
        TRY(announcer_add_process(announcer, pid));
    }
    *created = TAKE(space);
    return NULL;
}

void address_space_release(struct address_space *space)
{
    if (--space->users)
        return;
    if (space->cache)
        cache_close(space->cache);
    code_view_free(&space->view);
    free(space);
}

struct error *address_space_clean(struct address_space *space, struct tracee *tracee)
{
    breakpoints_plant(&space->view.breakpoints, tracee, 0, UINT64_MAX, false);
    if (space->cache && !space->cache->visitors) {
        cache_memory_release(&space->cache->memory);
        if (injection_is_possible(tracee) &&
            !error_discard(cache_memory_unmap(&space->cache->memory, tracee)))
            cache_close(TAKE(space->cache));
    }
    return watchpoints_any(&space->watchpoints)
               ? watchpoints_apply(&(struct watchpoints){0}, tracee)
               : NULL;
}
