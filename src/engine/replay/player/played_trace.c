#include "engine/replay/player/played_trace.h"

#include <sys/wait.h>

#include "base/signals.h"
#include "engine/replay/process/x86/machine.h"
#include "formats/mapping_name.h"
#include "kernel/host.h"

/* Where the file that was mapped is now, or else a name that says it has gone. NULL without memory.
 */
static const char *find_file(struct replayer *replayer, u64 object, const char *path)
{
    const char *root = replayer->options.sysroot;
    AUTO_FREE char *whole_root = root ? realpath(root, NULL) : NULL;
    const char *moved =
        whole_root ? arena_printf(&replayer->texts, "%s%s", whole_root, path) : NULL;
    if (moved && sandbox_object_is_file(&replayer->sandbox, object, moved))
        return moved;
    if (sandbox_object_is_file(&replayer->sandbox, object, path) || ends_with(path, DELETED_SUFFIX))
        return arena_printf(&replayer->texts, "%s", path);
    warnings_add(replayer->options.warnings,
                 "%s has changed or gone, so its code has no names; --sysroot can lead to a copy",
                 path);
    return arena_printf(&replayer->texts, "%s" DELETED_SUFFIX, path);
}

static struct error *find_name(struct replayer *replayer, u64 object, const char **name)
{
    const char *path = map_find_pointer(&replayer->paths, object, 0);
    struct map_entry *found;
    TRY_ALLOC(found = map_get(&replayer->found_files, object, 0));
    if (path && !found->value)
        TRY_ALLOC(found->value = (uintptr_t)find_file(replayer, object, path));
    *name = path ? (const char *)(uintptr_t)found->value : "";
    return NULL;
}

/* This kernel's gives the recorded one its names only if their tables are the same. */
static const char *name_vdso(const struct played_space *space)
{
    struct bytes ours = host_vdso();
    u8 tables[1024];
    bool is_ours = ours.size >= sizeof tables &&
                   process_files_read(&space->view.files, space->vdso, tables, sizeof tables) &&
                   memcmp(tables, ours.data, sizeof tables) == 0;
    return is_ours ? VDSO_MAPPING_NAME : "[foreign-vdso]";
}

/* All code is told as bytes, since the files may have changed. They only give it names. */
static struct error *rename_code(void *context, const struct trace_code *code)
{
    struct replayer *replayer = context;
    struct proc_mapping mapping = *code->mapping;
    struct trace_code renamed = *code;
    renamed.mapping = &mapping;
    TRY(find_name(replayer, mapping.inode ? mapping.offset / OBJECT_SIZE_MAX : 0, &mapping.path));
    if (replayer->thread && played_space_has_vdso_in(replayer->thread->space, &mapping))
        mapping.path = name_vdso(replayer->thread->space);
    mapping.inode = mapping.device_major = mapping.device_minor = 0;
    mapping.offset %= OBJECT_SIZE_MAX;
    return replayer->options.sink.code(replayer->options.sink.context, &renamed);
}

void played_trace_start(struct replayer *replayer)
{
    pthread_mutex_init(&replayer->sink_lock, NULL);
    replayer->renaming_sink = (struct trace_sink){.context = replayer, .code = rename_code};
}

static void pass_time(struct played_thread *thread, u64 waited_from)
{
    tracing_policy.passes_time(&thread->subject, thread->space->replayer->now, waited_from);
}

struct error *played_trace_note(struct replayer *replayer, const struct item *item)
{
    const struct trace_sink *sink = &replayer->options.sink;
    if (item->kind == ITEM_OBJECT && sink->file) {
        AUTO_FREE char *path = strndup((const char *)item->bytes.data, item->bytes.size);
        TRY_ALLOC(path);
        return sink->file(sink->context, path);
    }
    struct played_thread *thread = replayer->thread;
    if (item->kind == ITEM_TIME)
        replayer->now = item->time.now;
    if (!thread || !thread->subject.state)
        return NULL;
    if (item->kind == ITEM_TIME && !item->time.ends_wait)
        pass_time(thread, 0);
    if (item->kind == ITEM_SIGNAL)
        thread->subject.signal = (struct trace_signal){
            .index = thread->counts.instructions,
            .pc = registers_pc(&thread->public.registers),
            .address = item->signal.address,
            .number = (u32)item->signal.number,
            .code = (i32)item->signal.code,
        };
    return NULL;
}

struct error *played_trace_call(const struct played_thread *thread, struct system_call call,
                                i64 result)
{
    const struct replayer *replayer = thread->space->replayer;
    const struct trace_sink *sink = &replayer->options.sink;
    call.result = result;
    struct replayed_call made = {thread->public.pid, thread->space->process.tid, call,
                                 replayer->now};
    return sink->call ? sink->call(sink->context, &made) : NULL;
}

static struct error *tell(const struct played_thread *thread, struct trace_thread_event event,
                          bool is_fault)
{
    const struct trace_sink *sink = &thread->space->replayer->options.sink;
    event.pid = thread->public.pid;
    event.tid = thread->public.tid;
    memcpy(event.name, thread->public.name, sizeof event.name);
    event.memory_tid = thread->space->process.tid;
    event.registers = &thread->public.registers;
    return (is_fault ? sink->fault : sink->thread)(sink->context, &event);
}

struct error *played_trace_begin(struct played_thread *thread, enum thread_origin origin,
                                 const struct replayed_thread *parent)
{
    struct played_space *space = thread->space;
    struct replayer *replayer = space->replayer;
    if (!replayer_traces(replayer))
        return NULL;
    thread->subject =
        (struct policy_thread){&replayer->options.sink, thread->public.pid, thread->public.tid,
                               &thread->counts, .sink_lock = &replayer->sink_lock};
    TRY_ALLOC(thread->subject.state = calloc(1, tracing_policy.state_size));
    struct trace_thread_event event = {.change = TRACE_THREAD_BEGAN};
    const struct map_entry *before = map_find(&replayer->before_exec, (u32)thread->public.pid, 0);
    if (origin == ORIGIN_EXEC && before && before->value) {
        struct trace_before_exec *former = (struct trace_before_exec *)(uintptr_t)before->value;
        event = (struct trace_thread_event){.change = TRACE_THREAD_EXEC, .former_tid = former->tid};
        thread->counts = former->tid == thread->public.tid ? former->counts : thread->counts;
        space->view.announcer.version = former->version + 1;
    } else if (parent) {
        event.parent_pid = parent->pid;
        event.parent_tid = parent->tid;
    }
    pass_time(thread, 0);
    TRY(tell(thread, event, false));
    space->view.announcer.sink = &replayer->renaming_sink;
    vec_for_each (pid, &space->view.announcer.pids)
        if (*pid == (u32)thread->public.pid)
            return NULL;
    return code_view_share(&space->view, thread->public.pid);
}

struct error *played_trace_turn(struct played_thread *thread)
{
    struct replayer *replayer = thread->space->replayer;
    struct played_thread *former = replayer->tracing;
    replayer->tracing = replayer_traces(replayer) ? thread : NULL;
    return former && former != thread ? played_trace(former, flush) : NULL;
}

static struct error *meet(struct played_thread *thread, struct met_instruction *met,
                          struct placed_instruction *instruction)
{
    struct played_space *space = thread->space;
    u64 address = registers_pc(&thread->public.registers);
    TRY(played_trace_turn(thread));
    TRY(machine_meet(&space->view, &space->process, address, met));
    *instruction = (struct placed_instruction){met->form, address, space->view.announcer.version};
    return NULL;
}

static struct error *enter_handler(struct played_thread *thread, u64 handler)
{
    struct trace_signal signal = thread->subject.signal;
    if (trace_signal_may_be_crash(&signal))
        TRY(tell(thread, (struct trace_thread_event){.signal = signal}, true));
    return played_trace(thread, enters_handler, registers_pc(&thread->public.registers), handler);
}

static struct error *make_call(struct played_thread *thread,
                               const struct placed_instruction *instruction)
{
    TRY(played_trace(thread, enters_call, instruction));
    pass_time(thread, WAITED_AT_ONCE);
    return NULL;
}

struct error *played_trace_jump(struct played_thread *thread, const struct registers *registers)
{
    u64 next = registers_pc(registers);
    struct met_instruction met;
    struct placed_instruction instruction;
    if (!replayer_traces(thread->space->replayer) ||
        next == registers_pc(&thread->public.registers))
        return NULL;
    TRY(meet(thread, &met, &instruction));
    if (thread->is_signalled)
        return enter_handler(thread, next);
    if (!met.is_valid || next == instruction.address - SYSCALL_SIZE) /* a call is made again */
        return NULL;
    if (!instruction_form_is_system_call(&met.form) ||
        next != instruction.address + met.form.length)
        return played_trace(thread, ran_in_place, &instruction, next);
    TRY(make_call(thread, &instruction));
    return played_trace_call(thread, registers_next_call(&thread->public.registers),
                             registers_call(registers).result);
}

static struct error *keep_for_exec(const struct played_thread *thread)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&thread->space->replayer->before_exec, (u32)thread->public.pid, 0));
    if (!entry->value)
        TRY_ALLOC(entry->value = (uintptr_t)malloc(sizeof(struct trace_before_exec)));
    *(struct trace_before_exec *)(uintptr_t)entry->value = (struct trace_before_exec){
        thread->public.tid, thread->space->view.announcer.version, thread->counts};
    return NULL;
}

struct error *played_trace_end(struct played_thread *thread, enum thread_fate fate, int status)
{
    struct played_space *space = thread->space;
    struct met_instruction met;
    struct placed_instruction instruction;
    if (!replayer_traces(space->replayer) || !thread->subject.state)
        return NULL;
    TRY(meet(thread, &met, &instruction));
    int fatal =
        thread->is_signalled && WIFSIGNALED(status) && WTERMSIG(status) == thread->public.signal
            ? thread->public.signal
            : 0;
    bool is_in_call = !fatal && fate != FATE_LEFT && instruction_form_is_system_call(&met.form);
    if (met.is_valid && trace_signal_is_fault(&thread->subject.signal) && fatal)
        TRY(played_trace(thread, dies_at, &instruction));
    else if (is_in_call)
        TRY(make_call(thread, &instruction));
    TRY(played_trace(thread, flush));
    space->replayer->tracing = NULL;
    if (fate == FATE_EXEC) {
        announcer_remove_process(&space->view.announcer, thread->public.pid);
        return keep_for_exec(thread);
    }
    struct trace_thread_event event = {
        .change = TRACE_THREAD_ENDED,
        .has_exited = fate == FATE_EXITED,
        .status = status,
        .fatal_signal = fatal,
        .ends_process =
            fatal || (is_in_call &&
                      registers_next_call(&thread->public.registers).number == CALL_EXIT_GROUP),
        .counts = thread->counts,
        .signal = fatal ? thread->subject.signal : (struct trace_signal){0},
    };
    return tell(thread, event, false);
}
