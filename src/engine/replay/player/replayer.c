#include "engine/replay/player/replayer.h"

#include <elf.h>

#include "engine/cache/x86/call_log.h"
#include "engine/replay/player/caches.h"
#include "engine/replay/player/members.h"
#include "engine/replay/player/memory_items.h"
#include "engine/replay/player/played_trace.h"
#include "engine/replay/player/runner.h"
#include "engine/replay/process/x86/machine.h"
#include "kernel/auxv.h"
#include "kernel/perf_event.h"

static struct error *add_space(struct replayer *replayer, const struct item *item)
{
    struct played_space *parent = members_space(replayer, item->space.parent);
    if (item->space.parent && !parent)
        return members_unknown("an address space");
    TRY(members_add_space(replayer, item->space.number,
                          parent ? &parent->process : &replayer->sandbox.blank));
    return parent ? memory_items_inherit(replayer->space, parent) : NULL;
}

/* Threads */

static void set_name(struct replayed_thread *thread, struct bytes name)
{
    memset(thread->name, 0, sizeof thread->name);
    memcpy(thread->name, name.data, MIN(name.size, sizeof thread->name - 1));
}

static struct error *add_thread(struct replayer *replayer, const struct item *item)
{
    const struct played_thread *parent = members_thread(replayer, item->thread.parent);
    if (item->thread.pid > INT32_MAX || item->thread.tid > INT32_MAX)
        return members_unknown("a thread");
    struct replayed_thread facts = {item->thread.number, (pid_t)item->thread.pid,
                                    (pid_t)item->thread.tid, .clock = item->thread.clock};
    set_name(&facts, item->bytes);
    TRY(members_add_thread(replayer, &facts));
    if (item->thread.origin != ORIGIN_EXEC || !item->thread.parent) {
        replayer->summary.threads++;
        replayer->summary.processes += item->thread.pid == item->thread.tid;
    }
    return played_trace_begin(replayer->thread, (enum thread_origin)item->thread.origin,
                              parent ? &parent->public : NULL);
}

static struct error *end_thread(struct played_thread *thread, enum thread_fate fate, int status)
{
    if (!thread)
        return members_unknown("a thread");
    TRY(played_trace_end(thread, fate, status));
    members_drop_thread(thread);
    return NULL;
}

static struct error *choose_thread(struct replayer *replayer, u64 number)
{
    const struct played_thread *thread = replayer->thread = members_thread(replayer, number);
    if (!thread || thread->vectors.count < MACHINE_LEAST_VECTORS)
        return members_unknown("a thread");
    replayer->space = thread->space;
    return NULL;
}

static struct error *arrive(struct replayer *replayer, const struct item *item)
{
    TRY(choose_thread(replayer, item->arrival.thread));
    struct played_thread *thread = replayer->thread;
    if (!range_fits(thread->public.clock, item->arrival.ticks, INT64_MAX))
        return members_unknown("a thread");
    replayer->summary.arrivals++;
    struct run_goal goal = {thread->public.clock + item->arrival.ticks, item->arrival.address,
                            item->arrival.flags & ARRIVES_BETWEEN,
                            item->arrival.flags & ARRIVES_REPEATING, item->arrival.repeats};
    if (item->arrival.ticks || goal.address != registers_pc(&thread->public.registers)) {
        thread->is_signalled = false;
        TRY(played_trace_turn(thread));
    }
    TRY(error_context(runner_reach(thread, &goal), "on its way to tick %" PRIu64 " at %#" PRIx64,
                      goal.clock, goal.address));
    if (replayer->calls_used < replayer->calls.count)
        return error_new("it has made fewer system calls than then");
    replayer->calls.count = replayer->calls_used = 0;
    return machine_sum(&thread->public.registers) == item->arrival.sum
               ? NULL
               : error_new("its registers are not as they were then");
}

static struct error *play_on_thread(struct played_thread *thread, const struct item *item)
{
    struct registers registers = thread->public.registers;
    switch (item->kind) {
    case ITEM_REGISTERS:
        if (!machine_apply(&registers, item->number, item->bytes))
            return members_unknown("a register");
        if (thread->vectors.count)
            TRY(played_trace_jump(thread, &registers));
        thread->is_signalled &= registers_pc(&registers) == registers_pc(&thread->public.registers);
        thread->public.registers = registers;
        return NULL;
    case ITEM_VECTORS:
        return members_set_vectors(thread, item->bytes);
    case ITEM_NAME:
        set_name(&thread->public, item->bytes);
        return NULL;
    case ITEM_SIGNAL:
        thread->public.signal = (int)(item->number % NSIG);
        thread->is_signalled = true;
        return NULL;
    default:
        if (thread->vectors.count < MACHINE_LEAST_VECTORS)
            return members_unknown("a thread");
        TRY(played_trace_turn(thread));
        return runner_step(thread);
    }
}

/* The journal */

static struct error *start(struct replayer *replayer, const struct item *item)
{
    char here[MACHINE_NAME_SIZE];
    if (item->kind != ITEM_START)
        return error_new("it lacks its start");
    replayer->has_started = true;
    machine_name(here);
    if (item->bytes.size != strlen(here) || memcmp(item->bytes.data, here, item->bytes.size) != 0)
        warnings_add(replayer->options.warnings,
                     "it was recorded on a %.*s, and this is a %s: the replay may diverge",
                     (int)MIN(item->bytes.size, MACHINE_NAME_SIZE), item->bytes.data, here);
    return NULL;
}

static struct error *play(struct replayer *replayer, const struct item *item)
{
    struct played_space *named = members_space(replayer, item->number);
    TRY(played_trace_note(replayer, item));
    if (item->kind == ITEM_AUXV && replayer->space)
        replayer->space->vdso = auxv_value(item->bytes, AT_SYSINFO_EHDR);
    if (item->kind == ITEM_TIME || item->kind == ITEM_SHORTCUT || item->kind == ITEM_SHORTCUT_END ||
        item->kind == ITEM_AUXV)
        return NULL;
    if (!replayer->has_started || item->kind == ITEM_START)
        return start(replayer, item);
    switch (item->kind) {
    case ITEM_SPACE:
        return add_space(replayer, item);
    case ITEM_IN_SPACE:
        replayer->thread = NULL;
        return (replayer->space = named) ? NULL : members_unknown("an address space");
    case ITEM_SPACE_END:
        if (!named || named->threads.count)
            return members_unknown("an address space");
        members_drop_space(named);
        return NULL;
    case ITEM_THREAD:
        return replayer->space ? add_thread(replayer, item) : members_unknown("an address space");
    case ITEM_THREAD_END:
        return end_thread(members_thread(replayer, item->end.thread),
                          (enum thread_fate)item->end.fate, (int)item->end.status);
    case ITEM_CALLS:
        replayer->calls.count = replayer->calls_used = 0;
        return item->bytes.size > CALL_LOG_SIZE
                   ? members_unknown("a log")
                   : vec_append(&replayer->calls, item->bytes.data, item->bytes.size);
    case ITEM_ARRIVAL:
        return arrive(replayer, item);
    case ITEM_REGISTERS ... ITEM_SIGNAL:
    case ITEM_NAME:
        return replayer->thread ? play_on_thread(replayer->thread, item)
                                : members_unknown("a thread");
    case ITEM_OBJECT ... ITEM_HOLE:
        return memory_item_play(replayer, NULL, item);
    case ITEM_NOTE:
        warnings_add(replayer->options.warnings, "when it was recorded: %.*s",
                     (int)MIN(item->bytes.size, PATH_MAX), item->bytes.data);
        return NULL;
    case ITEM_END:
        replayer->summary.is_whole = true;
        replayer->summary.has_status = item->number;
        replayer->summary.status = (int)(item->number - 1);
        return NULL;
    default:
        return replayer->space ? memory_item_play(replayer, replayer->space, item)
                               : members_unknown("an address space");
    }
}

static struct error *place_error(const struct replayer *replayer, struct error *error)
{
    const struct replayed_thread *thread = replayer->thread ? &replayer->thread->public : NULL;
    const char *name = replayer->reader.file->name;
    if (error_number(error) == EMFILE)
        return error_remedy(error_context(error, "%s has too many processes at once", name),
                            "each takes a few open files, so raise 'ulimit -Hn'");
    if (!thread)
        return error_context(error, "%s cannot be replayed past event %" PRIu64, name,
                             replayer->summary.arrivals);
    error = error_context(error,
                          "the replay of %s diverged at event %" PRIu64
                          ": thread %d (%s) is at tick %" PRIu64 " at %#" PRIx64,
                          name, replayer->summary.arrivals, thread->tid, thread->name,
                          thread->clock, registers_pc(&thread->registers));
    return error_remedy(error,
                        "something reached the program that was not recorded, such as a write "
                        "by another program to memory that it shares, or the processor differs");
}

struct error *replayer_play(struct replayer *replayer, const struct item *item)
{
    struct error *error = play(replayer, item);
    replayer->is_checking = item->kind == ITEM_CHECK;
    return error ? place_error(replayer, error) : NULL;
}

struct error *replayer_next(struct replayer *replayer, struct item *item)
{
    TRY(journal_read(&replayer->reader, item));
    return item->kind ? replayer_play(replayer, item) : NULL;
}

struct error *replayer_probe(struct replayer *replayer, u64 number, const struct run_goal *goal,
                             bool steps)
{
    struct error *error = choose_thread(replayer, number);
    if (!error) {
        replayer->thread->is_signalled = false;
        error = played_trace_turn(replayer->thread);
    }
    if (!error)
        error = runner_probe(replayer->thread, goal, steps);
    return error ? place_error(replayer, error) : NULL;
}

struct error *replayer_run(struct replayer *replayer)
{
    struct item item;
    do
        TRY(replayer_next(replayer, &item));
    while (item.kind);
    vec_for_each (entry, &replayer->threads.entries) /* of a recording that was cut short */
        if (entry->value)
            TRY(end_thread((struct played_thread *)(uintptr_t)entry->value, FATE_LEFT, 0));
    return NULL;
}

struct error *replayer_open(const struct perf_file *file, const struct replayer_options *options,
                            struct replayer **opened)
{
    if (!journal_is_in(file))
        return error_remedy(error_new("%s holds no run that can be replayed", file->name),
                            "record one with 'perfloom trace --values'");
    OWNED(replayer) replayer = calloc(1, sizeof *replayer);
    TRY_ALLOC(replayer);
    replayer->options = *options;
    replayer->reader.file = file;
    pacing_open(&replayer->pacing);
    played_trace_start(replayer);
    raise_descriptor_limit(); /* each process takes a few */
    TRY(sandbox_open(&replayer->sandbox));
    *opened = TAKE(replayer);
    return NULL;
}

static void free_values(struct map *map)
{
    vec_for_each (entry, &map->entries)
        free((void *)(uintptr_t)entry->value);
    map_free(map);
}

void replayer_close(struct replayer *replayer)
{
    members_drop_all(replayer);
    caches_free(replayer);
    sandbox_close(&replayer->sandbox);
    pacing_close(&replayer->pacing);
    journal_reader_free(&replayer->reader);
    map_free(&replayer->spaces);
    map_free(&replayer->threads);
    map_free(&replayer->found_files);
    arena_free(&replayer->texts);
    free_values(&replayer->paths);
    free_values(&replayer->before_exec);
    vec_free(&replayer->living);
    vec_free(&replayer->calls);
    vec_free(&replayer->bytes);
    vec_free(&replayer->path_storage);
    free(replayer);
}

const struct replay_summary *replayer_summary(const struct replayer *replayer)
{
    return &replayer->summary;
}
