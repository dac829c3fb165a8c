#include "engine/replay/recorded/searching.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/errands.h"
#include "engine/replay/recorded/log.h"
#include "kernel/descriptor.h"
#include "kernel/proc_tasks.h"

enum { WATCHED_FROM_PAGES = 2048, WATCH_OF_USER_MODE = 1 };

struct error *searching_prepare(struct recorded_thread *thread)
{
    struct page_search *search = &thread->call.search;
    const struct confinement *confinement = &thread->space->confinement;
    struct system_call call = {SYS_userfaultfd, {O_CLOEXEC | WATCH_OF_USER_MODE}, 0};
    page_search_end(search);
    if (confinement_has_seccomp(confinement) || confinement->dispatches ||
        proc_resident_pages(thread->tracee->tid) < WATCHED_FROM_PAGES)
        return NULL;
    TRY(errand_run(thread, &call));
    if (system_call_failed(&call))
        return NULL;
    if (!thread->space->mixes_descriptors)
        search->watch = descriptor_borrow(thread->tracee->pid, (int)call.result);
    return errand_run(thread, &(struct system_call){SYS_close, {(u64)call.result}, 0});
}

struct error *searching_begin(struct recorded_thread *thread, bool audits)
{
    struct page_search *search = &thread->call.search;
    struct memory_range own = recorded_cache_range(thread->space);
    if (search->is_on || audits)
        page_search_end(search);
    search->has_copies = audits;
    search->skipped_start = own.address;
    search->skipped_end = own.address + own.size;
    return page_search_begin(search, thread->tracee->tid, recorded_files(thread->space));
}

static struct error *take_changed(void *context, u64 address, struct bytes bytes)
{
    const struct recorded_thread *thread = context;
    if (thread->call.search.has_copies)
        return error_new("the audit found that %s wrote at %#" PRIx64 ", which its row lacks",
                         thread->call.row.name, address);
    log_item(thread->recorder, (struct item){ITEM_MEMORY, .number = address, .bytes = bytes});
    return NULL;
}

struct error *searching_end(struct recorded_thread *thread, pid_t reader)
{
    struct page_search *search = &thread->call.search;
    struct error *error = NULL;
    log_in_space(thread->recorder, thread->space);
    if (!search->has_copies || recorded_called_alone(thread))
        error = page_search_compare(search, reader, recorded_files(thread->space),
                                    (struct page_visitor){thread, take_changed});
    page_search_end(search);
    return error;
}
