/* An event on a thread is inherited by all that the thread makes, and reads as their sum. To tell
 * them apart, the kernel is asked for each heir's own count when the heir ends. That takes an
 * event on each CPU, which is too many for all the threads of a running process. */
#include "record/count/counters.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "formats/perf_event_name.h"
#include "kernel/core_pmu.h"
#include "kernel/proc_tasks.h"
#include "record/count/thread_names.h"

enum { ATTACH_ATTEMPTS = 10, HEIR_RING_SIZE = 16 << 10 };
#define ANY_CPU UINT32_MAX

static const char *const usual_events[] = {
    "task-clock",   "context-switches", "cpu-migrations", "page-faults",      "cycles",
    "instructions", "branches",         "branch-misses",  "cache-references", "cache-misses"};

struct counted_event {
    struct perf_event_attr attr;
    struct count blank;
    bool has_privilege;
};

struct reading {
    u64 value, enabled_ns, running_ns;
};

/* One event on one of the threads that were there at the start. */
struct event_counter {
    int fd;
    u32 event, tid;
    struct perf_ring ring;
    struct reading of_heirs;
};

struct heir_reading {
    u32 pid, tid, event;
    struct reading reading;
};

struct event_counters {
    struct counters_options options;
    struct warnings *warnings;
    u32_vec tids, cpus;
    core_kind_vec core_kinds;
    VEC(struct counted_event) events;
    VEC(struct event_counter) opened;
    VEC(struct heir_reading) heirs;
    struct thread_names *names;
    int anchor;
    struct arena arena;
};

u64 count_value(const struct count *count)
{
    if (!count->running_ns || count->running_ns >= count->enabled_ns)
        return count->raw;
    return (u64)((unsigned __int128)count->raw * count->enabled_ns / count->running_ns);
}

static void settle_state(struct count *count)
{
    if (count->state == COUNT_MEASURED || count->state == COUNT_NOT_COUNTED)
        count->state = count->enabled_ns && !count->running_ns ? COUNT_NOT_COUNTED : COUNT_MEASURED;
}

struct count count_since(const struct count *now, const struct count *before)
{
    struct count since = *now;
    since.raw -= before->raw;
    since.enabled_ns -= before->enabled_ns;
    since.running_ns -= before->running_ns;
    settle_state(&since);
    return since;
}

/* How many counters share the work of one event on one thread. */
static size_t count_places(const struct event_counters *counters,
                           const struct perf_event_attr *attr)
{
    bool is_by_kind = counters->cpus.items[0] == ANY_CPU && perf_attr_is_for_core(attr);
    return is_by_kind ? MAX(counters->core_kinds.count, 1) : counters->cpus.count;
}

static void add_reading(const struct event_counters *counters, u32 event, struct reading reading,
                        count_vec *counts)
{
    struct count *count = &counts->items[event];
    const struct perf_event_attr *attr = &counters->events.items[event].attr;
    /* An event on one CPU, or one kind of core, counts as enabled wherever its thread runs. */
    if (attr->type == PERF_TYPE_SOFTWARE)
        reading.enabled_ns = reading.running_ns;
    else
        reading.enabled_ns /= count_places(counters, attr);
    count->raw += reading.value;
    count->enabled_ns += reading.enabled_ns;
    count->running_ns += reading.running_ns;
    settle_state(count);
}

static bool is_software(const struct perf_event_attr *attr, u64 one, u64 other)
{
    return attr->type == PERF_TYPE_SOFTWARE && (attr->config == one || attr->config == other);
}

static bool tells_heirs_apart(const struct event_counters *counters)
{
    return counters->options.per_thread && counters->options.starts_at_exec;
}

static struct error *plan_event(struct event_counters *counters, const char *name)
{
    struct counted_event event = {
        .attr = {.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                 .disabled = true,
                 .enable_on_exec = counters->options.starts_at_exec,
                 .inherit = true,
                 .inherit_stat = tells_heirs_apart(counters)}};
    TRY(perf_event_from_name(name, &event.attr, &event.has_privilege));
    event.attr.precise_ip = 0;
    TRY_ALLOC(event.blank.event = arena_text(&counters->arena, name));
    event.blank.is_time =
        is_software(&event.attr, PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_CPU_CLOCK);
    return vec_push(&counters->events, event);
}

static void close_from(struct event_counters *counters, size_t first)
{
    while (counters->opened.count > first) {
        struct event_counter *counter = &counters->opened.items[--counters->opened.count];
        perf_ring_unmap(&counter->ring);
        fd_close(&counter->fd);
    }
}

static int open_at(const struct event_counters *counters, const struct perf_event_attr *attr,
                   u32 tid, size_t place)
{
    const core_kind_vec *kinds = &counters->core_kinds;
    bool is_anywhere = counters->cpus.items[0] == ANY_CPU;
    u32 cpu = is_anywhere ? ANY_CPU : counters->cpus.items[place];
    struct perf_event_attr aimed = core_kind_aim(
        is_anywhere && kinds->count ? &kinds->items[place] : core_kind_of(kinds, cpu), *attr);
    return perf_event_open(&aimed, (pid_t)tid, (int)cpu, -1);
}

/* Returns 0 or an errno value. */
static int open_on_all(struct event_counters *counters, u32 event)
{
    size_t first = counters->opened.count;
    const struct perf_event_attr *attr = &counters->events.items[event].attr;
    vec_for_each (tid, &counters->tids) {
        for (size_t place = 0; place < count_places(counters, attr); place++) {
            int fd = open_at(counters, attr, *tid, place);
            if (fd < 0 && fd != -ESRCH) {
                close_from(counters, first);
                return -fd;
            }
            if (fd >= 0)
                counters->opened.items[counters->opened.count++] =
                    (struct event_counter){.fd = fd, .event = event, .tid = *tid};
        }
    }
    return counters->opened.count == first ? ESRCH : 0;
}

static struct error *leave_out_kernel(struct event_counters *counters, struct counted_event *event)
{
    event->attr.exclude_kernel = event->attr.exclude_hv = true;
    if (is_software(&event->attr, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS)) {
        event->blank.state = COUNT_FORBIDDEN;
        warnings_add(counters->warnings,
                     "context switches and migrations happen in the kernel; to "
                     "count them, run 'sudo sysctl kernel.perf_event_paranoid=1'");
    } else if (!event->blank.is_time) { /* a clock runs on in the kernel whatever is asked */
        const char *name = event->blank.event;
        TRY_ALLOC(event->blank.event =
                      arena_printf(&counters->arena, "%s%su", name, strchr(name, ':') ? "" : ":"));
    }
    return NULL;
}

static struct error *open_event(struct event_counters *counters, struct counted_event *event)
{
    u32 index = (u32)(event - counters->events.items);
    int refusal = open_on_all(counters, index);
    if ((refusal == EACCES || refusal == EPERM) && !event->has_privilege &&
        !event->attr.exclude_kernel) {
        TRY(leave_out_kernel(counters, event));
        refusal = open_on_all(counters, index);
    }
    /* x86 answers EINVAL for a cache event that the model lacks. */
    if (perf_event_is_missing(refusal) ||
        (refusal == EINVAL && event->attr.type != PERF_TYPE_SOFTWARE))
        event->blank.state = COUNT_UNSUPPORTED;
    else if (refusal)
        return perf_event_refusal(refusal, &event->attr, event->blank.event, counters->options.pid);
    return NULL;
}

/* A thread that is born meanwhile may or may not have inherited the events, so start again. */
static struct error *open_events(struct event_counters *counters)
{
    for (int attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
        close_from(counters, 0);
        counters->tids.count = 0;
        TRY(proc_threads(counters->options.pid, &counters->tids));
        TRY(vec_reserve(&counters->opened,
                        counters->events.count * counters->tids.count *
                            MAX(counters->cpus.count, counters->core_kinds.count)));
        vec_for_each (event, &counters->events)
            TRY(open_event(counters, event));
        AUTO_VEC u32_vec now = {0};
        TRY(proc_threads(counters->options.pid, &now));
        if (!now.count || !counters->tids.count || *vec_last(&now) == *vec_last(&counters->tids))
            return NULL;
    }
    warnings_add(counters->warnings, "a thread that started while attaching may be missing");
    return NULL;
}

/* A ring takes one writer at a time, and the kernel orders only the heirs of one event. */
static struct error *listen_to_heirs(struct event_counter *counter)
{
    int failure = perf_ring_map(&counter->ring, counter->fd, perf_ring_pages(HEIR_RING_SIZE));
    if (!failure)
        return NULL;
    return error_remedy(error_system(failure, "cannot count each thread by itself"),
                        "name fewer events with -e, or raise 'ulimit -l'");
}

/* The kernel swaps the events of two threads that have the same ones, and then pairs those of the
 * first thread wrongly with its heirs'. One event that is not inherited prevents that. */
static struct error *open_anchor(struct event_counters *counters)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    pid_t pid = counters->options.pid;
    counters->anchor = perf_event_open(&attr, pid, -1, -1);
    return counters->anchor < 0 ? perf_event_refusal(-counters->anchor, &attr, "dummy", pid) : NULL;
}

struct error *counters_open(const struct counters_options *options, struct warnings *warnings,
                            struct event_counters **counters)
{
    OWNED(event_counters) opened = calloc(1, sizeof *opened);
    TRY_ALLOC(opened);
    *opened = (struct event_counters){.options = *options, .warnings = warnings, .anchor = -1};
    raise_descriptor_limit();
    vec_for_each (name, &options->events)
        TRY(plan_event(opened, *name));
    for (size_t i = 0; !options->events.count && i < COUNT_OF(usual_events); i++)
        TRY(plan_event(opened, usual_events[i]));
    TRY(tells_heirs_apart(opened) ? online_cpus(&opened->cpus) : vec_push(&opened->cpus, ANY_CPU));
    TRY(core_kinds_read(&opened->core_kinds));
    TRY(open_events(opened));
    if (tells_heirs_apart(opened))
        TRY(open_anchor(opened));
    if (options->per_thread)
        TRY(thread_names_open(&opened->tids, &opened->names));
    vec_for_each (counter, &opened->opened) {
        if (tells_heirs_apart(opened))
            TRY(listen_to_heirs(counter));
        if (!options->starts_at_exec && ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
            return error_system(errno, "cannot start the counters");
    }
    *counters = TAKE(opened);
    return NULL;
}

void counters_close(struct event_counters *counters)
{
    if (!counters)
        return;
    close_from(counters, 0);
    thread_names_close(counters->names);
    fd_close(&counters->anchor);
    vec_free(&counters->opened);
    vec_free(&counters->heirs);
    vec_free(&counters->events);
    vec_free(&counters->tids);
    vec_free(&counters->cpus);
    core_kinds_free(&counters->core_kinds);
    arena_free(&counters->arena);
    free(counters);
}

static struct error *read_counter(const struct event_counter *counter, struct reading *reading)
{
    ssize_t size = read(counter->fd, reading, sizeof *reading);
    if (size == sizeof *reading)
        return NULL;
    return error_system(size < 0 ? errno : EIO, "cannot read a counter of thread %u", counter->tid);
}

static struct error *start_counts(const struct event_counters *counters, count_vec *counts)
{
    counts->count = 0;
    vec_for_each (event, &counters->events)
        TRY(vec_push(counts, event->blank));
    return NULL;
}

struct error *counters_read(struct event_counters *counters, count_vec *counts)
{
    TRY(start_counts(counters, counts));
    vec_for_each (counter, &counters->opened) {
        struct reading reading;
        TRY(read_counter(counter, &reading));
        add_reading(counters, counter->event, reading, counts);
    }
    return NULL;
}

struct heir_listener {
    struct event_counters *counters;
    struct event_counter *counter;
};

static struct error *take_heir(void *context, struct bytes record)
{
    struct heir_listener *listener = context;
    struct cursor cursor = cursor_over(record, 0);
    u32 type = (u32)cursor_u64(&cursor);
    if (type == PERF_RECORD_LOST)
        warnings_add(listener->counters->warnings,
                     "threads ended faster than their counts were read: some are counted with the "
                     "first thread that they descend from");
    if (type != PERF_RECORD_READ)
        return NULL;
    struct heir_reading heir = {.event = listener->counter->event};
    heir.pid = cursor_u32(&cursor);
    heir.tid = cursor_u32(&cursor);
    cursor_read(&cursor, &heir.reading, sizeof heir.reading);
    struct reading *sum = &listener->counter->of_heirs;
    sum->value += heir.reading.value;
    sum->enabled_ns += heir.reading.enabled_ns;
    sum->running_ns += heir.reading.running_ns;
    return vec_push(&listener->counters->heirs, heir);
}

struct error *counters_poll(struct event_counters *counters)
{
    vec_for_each (counter, &counters->opened)
        if (counter->ring.control)
            TRY(perf_ring_drain(&counter->ring, take_heir,
                                &(struct heir_listener){counters, counter}));
    return counters->names ? thread_names_poll(counters->names) : NULL;
}

static struct error *credit_thread(const struct event_counters *counters,
                                   thread_counts_vec *threads, struct map *index_by_tid,
                                   const struct heir_reading *share)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(index_by_tid, share->tid, 0));
    if (!entry->value) {
        TRY(vec_push(threads, (struct thread_counts){.pid = share->pid, .tid = share->tid}));
        entry->value = threads->count;
        thread_names_find(counters->names, share->tid, vec_last(threads)->name);
        TRY(start_counts(counters, &vec_last(threads)->counts));
    }
    add_reading(counters, share->event, share->reading, &threads->items[entry->value - 1].counts);
    return NULL;
}

static struct reading reading_less(struct reading whole, struct reading part)
{
    return (struct reading){whole.value - MIN(whole.value, part.value),
                            whole.enabled_ns - MIN(whole.enabled_ns, part.enabled_ns),
                            whole.running_ns - MIN(whole.running_ns, part.running_ns)};
}

struct error *counters_read_threads(struct event_counters *counters, thread_counts_vec *threads)
{
    SCOPED(map_free) struct map index_by_tid = {0};
    TRY(counters_poll(counters));
    vec_for_each (counter, &counters->opened) {
        struct heir_reading own = {(u32)counters->options.pid, counter->tid, counter->event, {0}};
        TRY(read_counter(counter, &own.reading));
        own.reading = reading_less(own.reading, counter->of_heirs);
        TRY(credit_thread(counters, threads, &index_by_tid, &own));
    }
    vec_for_each (heir, &counters->heirs)
        TRY(credit_thread(counters, threads, &index_by_tid, heir));
    struct heir_tally merged = thread_names_count_heirs(counters->names, &index_by_tid);
    if (merged.living + merged.ended)
        warnings_add(counters->warnings,
                     "%zu threads that began meanwhile are each counted with the first thread that "
                     "it descends from",
                     merged.living + merged.ended);
    if (merged.ended && tells_heirs_apart(counters) && !counters->heirs.count)
        warnings_add(counters->warnings,
                     "this kernel does not tell the counts of a thread that ends; use a newer "
                     "one, or --exact");
    return NULL;
}

void thread_counts_free(thread_counts_vec *threads)
{
    vec_for_each (thread, threads)
        vec_free(&thread->counts);
    vec_free(threads);
}
