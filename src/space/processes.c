#include "space/processes.h"

#include <sys/mman.h>

#include "formats/mapping_name.h"
#include "formats/perf_auxtrace.h"
#include "formats/perf_stream.h"

struct task_change {
    u64 moment;
    const void *value;
};
typedef VEC(struct task_change) task_change_vec;

/* All that happened under one id, which the kernel may have given out more than once. */
struct task_history {
    task_change_vec names, spaces;
};

static struct task_history *find_task(const struct processes *processes, u32 id)
{
    const struct map_entry *entry = map_find(&processes->task_by_id, id, 0);
    return entry ? &processes->tasks.items[entry->value] : NULL;
}

static struct error *get_task(struct processes *processes, u32 id, struct task_history **task)
{
    if ((*task = find_task(processes, id)))
        return NULL;
    TRY(vec_push(&processes->tasks, (struct task_history){0}));
    *task = vec_last(&processes->tasks);
    return map_set(&processes->task_by_id, id, 0, processes->tasks.count - 1);
}

/* The first value also stands for the time before it. */
static const void *value_at(const task_change_vec *changes, u64 moment)
{
    const struct task_change *change = vec_floor(changes, moment, moment);
    if (!change)
        change = changes->items;
    return change ? change->value : NULL;
}

/* Records can come slightly out of order, and the lists must stay sorted. */
static struct error *add_change(task_change_vec *changes, u64 moment, const void *value)
{
    if (changes->count)
        moment = MAX(moment, vec_last(changes)->moment);
    return vec_push(changes, (struct task_change){moment, value});
}

static struct error *start_space(struct processes *processes, u32 pid, u64 moment,
                                 struct space **space)
{
    struct task_history *task;
    TRY(get_task(processes, pid, &task));
    if (task->spaces.count)
        ((struct space *)vec_last(&task->spaces)->value)->end = moment;
    TRY_ALLOC(*space = arena_alloc(&processes->arena, sizeof **space));
    **space = (struct space){
        .pid = pid, .index = (u32)processes->spaces.count, .start = moment, .end = UINT64_MAX};
    TRY(vec_push(&processes->spaces, *space));
    return add_change(&task->spaces, moment, *space);
}

struct error *processes_space(struct processes *processes, u32 pid, u64 moment,
                              struct space **space)
{
    const struct task_history *task = find_task(processes, pid);
    if (!task || !task->spaces.count)
        return start_space(processes, pid, 0, space);
    *space = (struct space *)value_at(&task->spaces, moment);
    return NULL;
}

struct error *processes_list_pids(const struct processes *processes, u32_vec *pids)
{
    vec_for_each (space, &processes->spaces)
        if (*space != processes->kernel &&
            find_task(processes, (*space)->pid)->spaces.items[0].value == *space)
            TRY(vec_push(pids, (*space)->pid));
    return NULL;
}

struct error *processes_mappings_of(const struct processes *processes, u32 pid,
                                    mapping_list *mappings)
{
    const struct task_history *task = find_task(processes, pid);
    for (size_t i = 0; task && i < task->spaces.count; i++) {
        const struct space *own = task->spaces.items[i].value;
        for (const struct space *space = own; space; space = space->forked_from)
            vec_for_each (mapping, &space->mappings)
                if (space == own || mapping_is_anonymous(mapping->path))
                    TRY(vec_push(mappings, mapping));
    }
    return NULL;
}

const struct runtime *processes_runtime_of(const struct processes *processes, u32 pid)
{
    const struct task_history *task = find_task(processes, pid);
    for (size_t i = task ? task->spaces.count : 0; i-- > 0;) {
        const struct space *space = task->spaces.items[i].value;
        if (space->runtime)
            return space->runtime;
    }
    return NULL;
}

const char *processes_thread_name(const struct processes *processes, u32 tid, u64 moment)
{
    const struct task_history *task = find_task(processes, tid);
    return task ? value_at(&task->names, moment) : NULL;
}

static struct error *keep_text(struct processes *processes, const char **text)
{
    u32 id;
    TRY(interner_add_text(&processes->texts, *text, &id));
    *text = interner_text(&processes->texts, id);
    return NULL;
}

static struct error *name_thread(struct processes *processes, u32 tid, u64 moment, const char *name)
{
    struct task_history *task;
    TRY(get_task(processes, tid, &task));
    return add_change(&task->names, moment, name);
}

static struct error *read_comm(struct processes *processes, struct perf_comm *comm, u64 moment)
{
    TRY(keep_text(processes, &comm->name));
    TRY(name_thread(processes, comm->tid, moment, comm->name));
    struct space *space;
    return comm->is_exec ? start_space(processes, comm->pid, moment, &space) : NULL;
}

static struct error *read_fork(struct processes *processes, const struct perf_task *task,
                               const struct perf_record *record)
{
    /* perf makes these up for what was running already. */
    bool is_real = record->moment && !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    const char *name = processes_thread_name(processes, task->parent_tid, record->moment);
    if (name && (is_real || !processes_thread_name(processes, task->tid, 0)))
        TRY(name_thread(processes, task->tid, record->moment, name));
    if (!is_real || task->pid == task->parent_pid || task->pid != task->tid)
        return NULL;
    struct space *parent, *child;
    TRY(processes_space(processes, task->parent_pid, record->moment, &parent));
    TRY(start_space(processes, task->pid, record->moment, &child));
    child->forked_from = parent;
    child->runtime = parent->runtime;
    return NULL;
}

/* Of the mapping that is about to be added, whose path is one of the kept texts. */
static struct error *note_runtime(struct processes *processes, struct space *space,
                                  const struct perf_mmap *mmap)
{
    const char *path = mmap->path;
    if (!map_find(&processes->runtime_by_path, (uintptr_t)path, 0))
        TRY(map_set(&processes->runtime_by_path, (uintptr_t)path, 0,
                    (uintptr_t)runtime_of_file(path)));
    const struct runtime *runtime =
        map_find_pointer(&processes->runtime_by_path, (uintptr_t)path, 0);
    space->runtime = runtime_foremost(space->runtime, runtime);
    vec_for_each (known, &space->lasting) {
        const struct mapping *other = &space->mappings.items[*known];
        if (other->path != path)
            continue;
        if (mmap->size > other->range.end - other->range.start)
            *known = (u32)space->mappings.count;
        return NULL;
    }
    bool is_lasting = (runtime || !space->lasting.count) && !mapping_is_anonymous(path);
    return is_lasting ? vec_push(&space->lasting, (u32)space->mappings.count) : NULL;
}

static struct error *read_mmap(struct processes *processes, struct perf_mmap *mmap,
                               const struct perf_record *record)
{
    u16 mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
        (mode != PERF_RECORD_MISC_KERNEL && !(mmap->protection & PROT_EXEC)))
        return NULL;
    struct space *space = processes->kernel;
    if (mode != PERF_RECORD_MISC_KERNEL)
        TRY(processes_space(processes, mmap->pid, record->moment, &space));
    TRY(keep_text(processes, &mmap->path));
    TRY(note_runtime(processes, space, mmap));
    struct mapping mapping = {
        .range = {mmap->start, mmap->start + MIN(mmap->size, UINT64_MAX - mmap->start)},
        .moment =
            MAX(record->moment, space->mappings.count ? vec_last(&space->mappings)->moment : 0),
        .file_offset = mmap->file_offset,
        .inode = mmap->inode,
        .path = mmap->path,
        .build_id = mmap->build_id,
        .is_shared = mmap->flags & MAP_SHARED,
    };
    return vec_push(&space->mappings, mapping);
}

static struct error *read_record(void *context, struct perf_stream *stream,
                                 const struct perf_record *record)
{
    struct processes *processes = context;
    struct perf_mmap mmap;
    struct perf_comm comm;
    struct perf_task task;
    processes->last_moment = MAX(processes->last_moment, record->moment);
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return perf_stream_skip(stream, perf_mmap_parse(record, &mmap))
                   ? NULL
                   : read_mmap(processes, &mmap, record);
    case PERF_RECORD_COMM:
        return perf_stream_skip(stream, perf_comm_parse(record, &comm))
                   ? NULL
                   : read_comm(processes, &comm, record->moment);
    case PERF_RECORD_FORK:
        return perf_stream_skip(stream, perf_task_parse(record, &task))
                   ? NULL
                   : read_fork(processes, &task, record);
    case PERF_RECORD_TIME_CONV:
        perf_stream_skip(stream, perf_time_conversion_parse(record, &processes->from_tsc));
        break;
    case PERF_RECORD_AUXTRACE_INFO:
        processes->has_trace = true;
        break;
    case PERF_RECORD_LOST:
        processes->lost_in_rings += perf_record_lost_count(record);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        processes->lost_by_events += perf_record_lost_count(record);
        break;
    default:
        processes->throttle_count += record->type == PERF_RECORD_THROTTLE;
    }
    return NULL;
}

struct error *processes_read(struct processes *processes, const struct perf_file *file)
{
    TRY_ALLOC(processes->kernel = arena_alloc(&processes->arena, sizeof *processes->kernel));
    *processes->kernel = (struct space){.pid = PERF_NO_ID, .end = UINT64_MAX};
    TRY(vec_push(&processes->spaces, processes->kernel));
    TRY(name_thread(processes, 0, 0, "swapper"));
    TRY(perf_stream_visit(file, PERF_STREAM_BY_TIME | PERF_STREAM_NO_SAMPLES, read_record,
                          processes));
    vec_for_each (space, &processes->spaces)
        TRY(timeline_build(&(*space)->timeline, (*space)->mappings.items, (*space)->mappings.count,
                           sizeof(struct mapping)));
    return NULL;
}

void processes_free(struct processes *processes)
{
    vec_for_each (space, &processes->spaces) {
        vec_free(&(*space)->mappings);
        vec_free(&(*space)->lasting);
        timeline_free(&(*space)->timeline);
    }
    vec_for_each (task, &processes->tasks) {
        vec_free(&task->names);
        vec_free(&task->spaces);
    }
    vec_free(&processes->spaces);
    vec_free(&processes->tasks);
    map_free(&processes->task_by_id);
    map_free(&processes->runtime_by_path);
    interner_free(&processes->texts);
    arena_free(&processes->arena);
}

struct mapping *space_mapping(const struct space *space, u64 address, u64 moment,
                              struct validity *validity)
{
    /* What a parent had is frozen at the fork, so it narrows nothing. */
    struct validity inherited = {0};
    for (; space; moment = space->start, space = space->forked_from, validity = &inherited) {
        struct mapping *mappings = space->mappings.items;
        u32 past = (u32)count_up_to(mappings, space->mappings.count, moment, moment);
        struct timeline_neighbours found = timeline_find(&space->timeline, address, past);
        if (found.next != TIMELINE_NONE)
            validity_narrow(validity, moment, mappings[found.next].moment);
        if (found.before != TIMELINE_NONE) {
            validity_narrow(validity, moment, mappings[found.before].moment);
            return &mappings[found.before];
        }
    }
    return NULL;
}
