#include "remote/debuggee/recorder.h"

const char *recorder_backend_name(enum recorder_backend backend)
{
    return (const char *const[]){"auto", "pt", "translate", "step"}[backend];
}

struct recorded_thread *recorder_find(const struct recorder *recorder, pid_t tid)
{
    vec_for_each (thread, &recorder->threads)
        if (thread->tid == tid)
            return thread;
    return NULL;
}

static void forget_thread(struct recorder *recorder, pid_t tid)
{
    struct recorded_thread *thread = recorder_find(recorder, tid);
    if (!thread)
        return;
    ring_set_remove(&recorder->rings, thread->ring);
    if (thread->capture)
        pt_capture_close(thread->capture);
    *thread = recorder->threads.items[--recorder->threads.count];
}

static struct error *add_thread(struct recorder *recorder, pid_t tid, enum recorder_backend backend,
                                u64 size)
{
    TRY(vec_push(&recorder->threads, (struct recorded_thread){.tid = tid, .backend = backend}));
    struct recorded_thread *thread = vec_last(&recorder->threads);
    struct error *error = ring_set_add(&recorder->rings, size, &thread->ring);
    if (!error && backend == RECORDER_PT)
        error = pt_capture_open(&recorder->pmu, tid, PT_CAPTURE_SNAPSHOT, size, &thread->capture);
    if (error)
        forget_thread(recorder, tid);
    return error;
}

static struct error *take_chunk(void *context, const struct trace_chunk *chunk)
{
    struct recorded_thread *thread = recorder_find(context, chunk->tid);
    struct pt_piece piece = piece_of_chunk(chunk, chunk->code_version);
    return thread ? trace_ring_add(thread->ring, &piece) : NULL;
}

static struct error *take_code(void *context, const struct trace_code *code)
{
    struct recorder *recorder = context;
    if (!code->bytes.size)
        return kept_code_clear(&recorder->code, (u32)code->pid, code->version, code->mapping->start,
                               code->mapping->end);
    return kept_code_add(&recorder->code, (u32)code->pid, code->version, code->address,
                         code->bytes);
}

/* Hardware that refuses must not end the session. */
static void add_or_warn(struct recorder *recorder, pid_t tid, enum recorder_backend backend,
                        u64 size)
{
    struct error *error = add_thread(recorder, tid, backend, size);
    warnings_add_error(recorder->warnings, error_context(error, "thread %d is not traced", tid));
}

static struct error *take_thread_event(void *context, const struct trace_thread_event *event)
{
    struct recorder *recorder = context;
    bool is_exec = event->change == TRACE_THREAD_EXEC;
    const struct recorded_thread *found =
        recorder_find(recorder, is_exec ? event->former_tid : event->parent_tid);
    enum recorder_backend backend = found ? found->backend : RECORDER_AUTO;
    u64 size = found ? found->ring->limit : 0;
    /* A debugger knows only the new program, so history starts afresh at an exec. */
    if (is_exec)
        forget_thread(recorder, event->former_tid);
    if (is_exec || (event->change == TRACE_THREAD_ENDED && event->has_exited))
        forget_thread(recorder, event->tid);
    if (backend != RECORDER_AUTO && event->change != TRACE_THREAD_ENDED &&
        event->pid == recorder->pid && !recorder_find(recorder, event->tid))
        add_or_warn(recorder, event->tid, backend, size);
    return NULL;
}

struct trace_sink recorder_sink(struct recorder *recorder)
{
    return (struct trace_sink){
        .context = recorder, .chunk = take_chunk, .code = take_code, .thread = take_thread_event};
}

void recorder_init(struct recorder *recorder, struct tracing *tracing, pid_t pid,
                   enum recorder_backend backend, struct warnings *warnings)
{
    enum { CODE_SLACK = 16 << 20 };
    *recorder = (struct recorder){.tracing = tracing,
                                  .pid = pid,
                                  .backend = backend,
                                  .warnings = warnings,
                                  .rings = {.code = &recorder->code, .slack = CODE_SLACK}};
}

void recorder_free(struct recorder *recorder)
{
    recorder_close_history(recorder);
    while (recorder->threads.count)
        forget_thread(recorder, recorder->threads.items[0].tid);
    vec_free(&recorder->threads);
    ring_set_free(&recorder->rings);
    kept_code_free(&recorder->code);
}

static struct error *start_hardware(struct recorder *recorder, pid_t tid, u64 size)
{
    if (!recorder->has_pmu)
        TRY(pt_pmu_probe(&recorder->pmu));
    TRY(add_thread(recorder, tid, RECORDER_PT, size));
    recorder->has_pmu = true;
    return NULL;
}

static struct error *start_software(struct recorder *recorder, struct traced_thread *thread,
                                    u64 size)
{
    pid_t tid = thread->tracee->tid;
    TRY(add_thread(recorder, tid, recorder->backend, size));
    struct error *error =
        tracing_set_backend(recorder->tracing, thread,
                            recorder->backend == RECORDER_STEP ? TRACE_STEP : TRACE_TRANSLATE);
    if (error)
        forget_thread(recorder, tid);
    return error;
}

struct error *recorder_start(struct recorder *recorder, pid_t tid, u64 ring_size)
{
    struct traced_thread *thread = tracing_find_thread(recorder->tracing, tid);
    if (!thread)
        return error_new("there is no thread %d", tid);
    recorder_close_history(recorder);
    u64 size = MIN(MAX(ring_size, (u64)RING_SIZE_MIN), (u64)RING_SIZE_MAX);
    struct recorded_thread *known = recorder_find(recorder, tid);
    if (known) {
        known->ring->limit = known->capture ? known->ring->limit : size;
        return NULL;
    }
    /* The first thread decides for all, since one history has one kind of packets. */
    if (recorder->backend == RECORDER_AUTO) {
        bool has_hardware = !error_discard(start_hardware(recorder, tid, size));
        recorder->backend = has_hardware ? RECORDER_PT : RECORDER_TRANSLATE;
        if (has_hardware)
            return NULL;
    }
    return recorder->backend == RECORDER_PT ? start_hardware(recorder, tid, size)
                                            : start_software(recorder, thread, size);
}

struct error *recorder_stop(struct recorder *recorder, pid_t tid)
{
    recorder_close_history(recorder);
    struct traced_thread *thread = tracing_find_thread(recorder->tracing, tid);
    if (thread && thread->backend != TRACE_OFF)
        TRY(tracing_set_backend(recorder->tracing, thread, TRACE_OFF));
    forget_thread(recorder, tid);
    return NULL;
}

static size_t read_program(void *context, u64 address, void *buffer, size_t size)
{
    struct recorder *recorder = context;
    return tracing_read(recorder->tracing, recorder->pid, address, buffer, size);
}

static struct error *add_pieces(struct history *history, pid_t pid,
                                const struct recorded_thread *thread)
{
    struct history_thread *added;
    TRY(history_get_thread(history, (u32)pid, (u32)thread->tid, &added));
    for (size_t i = 0; i < trace_ring_count(thread->ring); i++)
        TRY(history_thread_add(added, trace_ring_at(thread->ring, i)));
    if (!thread->capture)
        return NULL;
    struct pt_piece snapshot;
    TRY(pt_capture_read(thread->capture, &snapshot));
    return snapshot.packets.size ? history_thread_add(added, &snapshot) : NULL;
}

static struct error *open_history(struct recorder *recorder)
{
    TRY(tracing_flush(recorder->tracing));
    struct history_process process = {.pid = (u32)recorder->pid,
                                      .read = read_program,
                                      .context = recorder,
                                      .kept = &recorder->code};
    if (recorder->backend == RECORDER_PT)
        process.setup = recorder->pmu.info.setup;
    OWNED(history) history = NULL;
    TRY(history_open_process(&process, recorder->warnings, &history));
    vec_for_each (thread, &recorder->threads)
        TRY(add_pieces(history, recorder->pid, thread));
    recorder->history = TAKE(history);
    return NULL;
}

struct error *recorder_history(struct recorder *recorder, struct history **history)
{
    if (!recorder->history)
        TRY(open_history(recorder));
    *history = recorder->history;
    return NULL;
}

void recorder_close_history(struct recorder *recorder)
{
    if (recorder->history)
        history_close(TAKE(recorder->history));
}
