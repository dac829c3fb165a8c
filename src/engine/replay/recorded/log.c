#include "engine/replay/recorded/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/cache/x86/call_log.h"
#include "kernel/proc_tasks.h"

enum { TIME_GRAIN_NS = 100000 };

static void log_time(struct recorder *recorder, bool ends_wait)
{
    u64 now = clock_now();
    if (now - recorder->timed_at < TIME_GRAIN_NS)
        return;
    recorder->timed_at = now;
    log_item(recorder, (struct item){ITEM_TIME, .time = {now, .ends_wait = ends_wait}});
}

void log_start(struct recorder *recorder)
{
    char name[MACHINE_NAME_SIZE];
    recorder->has_started = true;
    machine_name(name);
    log_item(recorder,
             (struct item){ITEM_START,
                           .start = {JOURNAL_VERSION, recorder->arrival_count,
                                     .wall_time = clock_read(CLOCK_REALTIME) - clock_now()},
                           .bytes = {(const u8 *)name, strlen(name)}});
    recorder->timed_at = 0;
    log_time(recorder, false);
}

void log_in_space(struct recorder *recorder, const struct recorded_space *space)
{
    if (recorder->place == space)
        return;
    recorder->place = space;
    recorder->subject = NULL;
    log_item(recorder, (struct item){ITEM_IN_SPACE, .number = space->number});
}

static void log_calls(const struct recorded_thread *thread)
{
    struct context *context = thread->space->visit.context;
    if (!context || !context->calls_used)
        return;
    struct bytes calls = {call_log_entries(context), MIN(context->calls_used, CALL_LOG_SIZE)};
    log_item(thread->recorder, (struct item){ITEM_CALLS, .bytes = calls});
    context->calls_used = 0;
}

struct error *log_arrival(struct recorded_thread *thread)
{
    struct recorder *recorder = thread->recorder;
    if (!thread->has_run && recorder->subject == thread) {
        log_time(recorder, true);
        return NULL;
    }
    struct item item = {ITEM_ARRIVAL, .arrival = {.thread = thread->number,
                                                  .ticks = thread->clock - thread->logged_clock}};
    bool has_run = thread->has_run;
    if (has_run) {
        struct met_instruction met;
        TRY(machine_meet(&thread->space->view, thread->tracee, recorded_pc(thread), &met));
        if (!machine_stops_at(&met, recorded_pc(thread)))
            item.arrival.flags = ARRIVES_BETWEEN;
        if (instruction_form_repeats(&met.form)) {
            item.arrival.flags |= ARRIVES_REPEATING;
            item.arrival.repeats = *machine_repeats(&thread->registers);
        }
        log_calls(thread);
        thread->logged = thread->registers;
        thread->logged_clock = thread->clock;
        thread->has_run = false;
    }
    item.arrival.address = registers_pc(&thread->logged);
    item.arrival.sum = machine_sum(&thread->logged);
    log_item(recorder, item);
    log_time(recorder, !has_run);
    recorder->arrival_count += recorder->has_started;
    recorder->subject = thread;
    recorder->place = thread->space;
    return NULL;
}

static void log_changes(struct recorded_thread *thread, const struct registers *registers)
{
    struct registers values;
    struct item item = {ITEM_REGISTERS, .bytes.data = (const u8 *)&values};
    item.number = machine_compare(&thread->logged, registers, &values, &item.bytes.size);
    log_item(thread->recorder, item);
    thread->logged = *registers;
}

struct error *log_registers(struct recorded_thread *thread)
{
    TRY(log_arrival(thread));
    if (memcmp(&thread->logged, &thread->registers, sizeof thread->logged) != 0)
        log_changes(thread, &thread->registers);
    return NULL;
}

struct error *log_vectors(struct recorded_thread *thread)
{
    static const u8 unknown[MACHINE_LEAST_VECTORS]; /* of one that has just been killed */
    struct error *error =
        thread->tracee->is_stopped ? tracee_get_xstate(thread->tracee, &thread->vectors) : NULL;
    struct bytes state = {thread->vectors.items, thread->vectors.count};
    log_item(thread->recorder,
             (struct item){ITEM_VECTORS,
                           .bytes = state.size ? state : (struct bytes){unknown, sizeof unknown}});
    return error;
}

struct error *log_thread(struct recorded_thread *thread, enum thread_origin origin, u64 parent)
{
    const struct tracee *tracee = thread->tracee;
    char name[THREAD_NAME_SIZE];
    proc_thread_name(tracee->tid, name);
    log_item(thread->recorder,
             (struct item){ITEM_THREAD,
                           .thread = {thread->number, (u64)tracee->pid, (u64)tracee->tid,
                                      thread->logged_clock, origin, parent},
                           .bytes = {(const u8 *)name, strlen(name)}});
    thread->recorder->subject = thread;
    struct registers registers = thread->logged;
    thread->logged = (struct registers){0};
    log_changes(thread, &registers);
    return log_vectors(thread);
}

void log_name(struct recorded_thread *thread)
{
    char name[THREAD_NAME_SIZE];
    proc_thread_name(thread->tracee->tid, name);
    if (thread->recorder->subject == thread)
        log_item(thread->recorder,
                 (struct item){ITEM_NAME, .bytes = {(const u8 *)name, strlen(name)}});
}

struct error *log_memory(struct recorder *recorder, const struct recorded_space *space,
                         enum item_kind kind, struct memory_range range, struct page_search *audit)
{
    u8_vec *bytes = &recorder->bytes;
    bytes->count = 0;
    TRY(vec_reserve(bytes, PAGES_PIECE));
    log_in_space(recorder, space);
    while (range.size) {
        ssize_t got = pread(recorded_files(space)->memory, bytes->items,
                            MIN(range.size, PAGES_PIECE), (off_t)range.address);
        if (got <= 0)
            break;
        struct bytes part = {bytes->items, (size_t)got};
        log_item(recorder, (struct item){kind, .number = range.address, .bytes = part});
        if (audit)
            TRY(page_search_excuse(audit, range.address, part));
        range.address += part.size;
        range.size -= part.size;
    }
    return NULL;
}

void log_note(struct recorder *recorder, const char *format, ...)
{
    struct warnings *warnings = recorder->options.warnings;
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    warnings_add(warnings, "%s", text);
    log_item(recorder, (struct item){ITEM_NOTE, .bytes = {(const u8 *)text, strlen(text)}});
}
