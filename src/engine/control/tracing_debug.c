/* What a debugger does to a held process: breakpoints, watchpoints and memory. */
#include "engine/control/thread.h"
#include "engine/control/tracing.h"

static struct error *find_held(const struct tracing *tracing, pid_t pid, struct thread **found)
{
    vec_for_each (thread, &tracing->threads) {
        *found = *thread;
        if ((*thread)->subject.pid == pid && (*thread)->public.is_held)
            return NULL;
    }
    return error_system(ESRCH, "process %d has no stopped thread", pid);
}

struct error *tracing_add_breakpoint(struct tracing *tracing, pid_t pid, u64 address)
{
    struct thread *thread = NULL;
    TRY(find_held(tracing, pid, &thread));
    struct address_space *space = thread->space;
    if (tracee_read(thread_tracee(thread), address, &(u8){0}, 1) != 1)
        return error_new("process %d has no memory at %#" PRIx64 " for a breakpoint", pid, address);
    TRY(breakpoints_add(&space->view.breakpoints, address));
    space->has_unplanted = true;
    if (space->cache)
        linker_invalidate(&space->cache->linker, address, address + 1);
    return NULL;
}

struct error *tracing_remove_breakpoint(struct tracing *tracing, pid_t pid, u64 address)
{
    struct thread *thread = NULL;
    TRY(find_held(tracing, pid, &thread));
    return breakpoints_remove(&thread->space->view.breakpoints, thread_tracee(thread), address);
}

static struct error *apply_watchpoints(const struct tracing *tracing, pid_t pid)
{
    vec_for_each (thread, &tracing->threads)
        if ((*thread)->subject.pid == pid)
            TRY(tracee_unless_vanished(
                watchpoints_apply(&(*thread)->space->watchpoints, thread_tracee(*thread))));
    return NULL;
}

struct error *tracing_add_watchpoint(struct tracing *tracing, pid_t pid, u64 address, u64 size,
                                     enum watch_kind kind)
{
    struct thread *thread = NULL;
    TRY(find_held(tracing, pid, &thread));
    TRY(watchpoints_add(&thread->space->watchpoints, address, size, kind));
    struct error *error = apply_watchpoints(tracing, pid);
    if (error)
        error_free(tracing_remove_watchpoint(tracing, pid, address, size, kind));
    return error;
}

struct error *tracing_remove_watchpoint(struct tracing *tracing, pid_t pid, u64 address, u64 size,
                                        enum watch_kind kind)
{
    struct thread *thread = NULL;
    TRY(find_held(tracing, pid, &thread));
    TRY(watchpoints_remove(&thread->space->watchpoints, address, size, kind));
    return apply_watchpoints(tracing, pid);
}

size_t tracing_read(struct tracing *tracing, pid_t pid, u64 address, void *buffer, size_t size)
{
    struct thread *thread = NULL;
    if (error_discard(find_held(tracing, pid, &thread)))
        return 0;
    size = tracee_read(thread_tracee(thread), address, buffer, size);
    breakpoints_hide(&thread->space->view.breakpoints, address, buffer, size);
    return size;
}

struct error *tracing_write(struct tracing *tracing, pid_t pid, u64 address, const void *data,
                            size_t size)
{
    struct thread *thread = NULL;
    TRY(find_held(tracing, pid, &thread));
    struct address_space *space = thread->space;
    breakpoints_plant(&space->view.breakpoints, thread_tracee(thread), address, address + size,
                      false);
    space->has_unplanted = true;
    code_view_forget(&space->view, address, size);
    return tracee_write(thread_tracee(thread), address, data, size);
}
