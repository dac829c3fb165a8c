#include "record/count/thread_names.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "formats/perf_file.h"
#include "kernel/perf_event.h"
#include "kernel/proc_tasks.h"

enum { RING_SIZE = 64 << 10, MOST_ANCESTORS = 4096 };

struct named_thread {
    char name[THREAD_NAME_SIZE];
    u64 named_at;
    u32 parent; /* 0 for one that was there at the start */
    bool has_ended;
};

struct thread_names {
    struct perf_event event;
    VEC(int) fds;
    VEC(struct perf_ring) rings;
    VEC(struct named_thread) threads;
    struct map index_by_tid;
};

static struct named_thread *get_thread(struct thread_names *names, u32 tid)
{
    struct map_entry *entry = map_get(&names->index_by_tid, tid, 0);
    if (!entry || error_discard(vec_extend_to(&names->threads, names->index_by_tid.entries.count)))
        return NULL;
    return &names->threads.items[entry - names->index_by_tid.entries.items];
}

static struct error *listen_on_cpu(struct thread_names *names, const u32_vec *tids, u32 cpu)
{
    int owner = -1;
    TRY(vec_push(&names->rings, (struct perf_ring){0}));
    TRY(vec_reserve(&names->fds, tids->count));
    vec_for_each (tid, tids) {
        int fd = perf_event_open(&names->event.attr, (pid_t)*tid, (int)cpu, -1), failure = 0;
        if (fd == -ESRCH)
            continue;
        if (fd < 0)
            return perf_event_refusal(-fd, &names->event.attr, "dummy", (pid_t)*tid);
        names->fds.items[names->fds.count++] = fd;
        if (owner < 0)
            failure =
                perf_ring_map(vec_last(&names->rings), owner = fd, perf_ring_pages(RING_SIZE));
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner) != 0)
            failure = errno;
        if (failure)
            return error_remedy(error_system(failure, "cannot map a buffer for the threads' names"),
                                "raise 'ulimit -l'");
    }
    return NULL;
}

struct error *thread_names_open(const u32_vec *tids, struct thread_names **names)
{
    OWNED(thread_names) opened = calloc(1, sizeof *opened);
    TRY_ALLOC(opened);
    opened->event.attr = (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                  .config = PERF_COUNT_SW_DUMMY,
                                                  .sample_type = PERF_SAMPLE_TIME,
                                                  .sample_id_all = true,
                                                  .inherit = true,
                                                  .exclude_kernel = true,
                                                  .exclude_hv = true,
                                                  .comm = true,
                                                  .task = true};
    AUTO_VEC u32_vec cpus = {0};
    TRY(online_cpus(&cpus));
    vec_for_each (cpu, &cpus)
        TRY(listen_on_cpu(opened, tids, *cpu));
    vec_for_each (tid, tids) {
        struct named_thread *thread;
        TRY_ALLOC(thread = get_thread(opened, *tid));
        proc_thread_name((pid_t)*tid, thread->name);
    }
    *names = TAKE(opened);
    return NULL;
}

void thread_names_close(struct thread_names *names)
{
    if (!names)
        return;
    vec_for_each (ring, &names->rings)
        perf_ring_unmap(ring);
    vec_for_each (fd, &names->fds)
        close(*fd);
    vec_free(&names->rings);
    vec_free(&names->fds);
    vec_free(&names->threads);
    map_free(&names->index_by_tid);
    free(names);
}

static struct error *take_name(struct thread_names *names, const struct perf_record *record)
{
    struct perf_comm comm;
    struct named_thread *thread;
    TRY(perf_comm_parse(record, &comm));
    TRY_ALLOC(thread = get_thread(names, comm.tid));
    if (record->origin.time >= thread->named_at) {
        thread->named_at = record->origin.time;
        snprintf(thread->name, sizeof thread->name, "%s", comm.name);
    }
    return NULL;
}

static struct error *take_record(void *context, struct bytes bytes)
{
    struct thread_names *names = context;
    struct cursor cursor = cursor_over(bytes, 0);
    struct perf_record record;
    if (!perf_record_frame(&cursor, &record))
        return NULL;
    record.event = &names->event;
    TRY(perf_record_read_origin(&record));
    if (record.type == PERF_RECORD_COMM)
        return take_name(names, &record);
    if (record.type != PERF_RECORD_FORK && record.type != PERF_RECORD_EXIT)
        return NULL;
    struct perf_task task;
    struct named_thread *thread;
    TRY(perf_task_parse(&record, &task));
    TRY_ALLOC(thread = get_thread(names, task.tid));
    if (record.type == PERF_RECORD_FORK)
        thread->parent = task.parent_tid;
    else
        thread->has_ended = true;
    return NULL;
}

struct error *thread_names_poll(struct thread_names *names)
{
    vec_for_each (ring, &names->rings)
        if (ring->control)
            TRY(perf_ring_drain(ring, take_record, names));
    return NULL;
}

void thread_names_find(const struct thread_names *names, u32 tid, char name[THREAD_NAME_SIZE])
{
    name[0] = '\0';
    for (int i = 0; i < MOST_ANCESTORS && !name[0]; i++) {
        const struct map_entry *entry = map_find(&names->index_by_tid, tid, 0);
        if (!entry)
            return;
        const struct named_thread *thread =
            &names->threads.items[entry - names->index_by_tid.entries.items];
        memcpy(name, thread->name, THREAD_NAME_SIZE);
        tid = thread->parent;
    }
}

struct heir_tally thread_names_count_heirs(const struct thread_names *names,
                                           const struct map *except)
{
    struct heir_tally tally = {0};
    vec_for_each (thread, &names->threads) {
        u64 tid = names->index_by_tid.entries.items[thread - names->threads.items].key1;
        if (thread->parent && !map_find(except, tid, 0))
            ++*(thread->has_ended ? &tally.ended : &tally.living);
    }
    return tally;
}
