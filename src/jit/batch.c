#include "batch.h"

#include "bytes.h"
#include "check.h"

#define BATCH_MAGIC UINT32_C(0x424d4c50) /* "PLMB" */

enum {
    /* A batch keeps the first version until it needs the second, so older readers can apply it. */
    FIRST_VERSION = 1,
    SECOND_VERSION = 2,
    BATCH_VERSION_AT = 4,
    /* In an entry's kind: the function is followed by its tier, piece_of and existed_since. */
    HAS_ORIGIN = 0x100,
    BATCH_SIZE_AT = 8,
    /* The least that an item takes, which bounds a count by the bytes that are left. */
    LINE_SIZE = 17,
    INLINE_SIZE = 14,
    STEP_SIZE = 12,
};

/* ---- Writing ---- */

static void put_arrays(struct sink *sink, const struct perfloom_jit_function *function)
{
    for (size_t i = 0; i < function->line_count; i++) {
        const struct perfloom_jit_line *line = &function->lines[i];
        sink_u32(sink, line->offset);
        sink_u32(sink, line->line);
        sink_u32(sink, line->column);
        sink_u32(sink, line->frame);
        sink_text(sink, line->file);
    }
    for (size_t i = 0; i < function->inline_count; i++) {
        const struct perfloom_jit_inline *call = &function->inlines[i];
        sink_u32(sink, call->caller);
        sink_u32(sink, call->call_line);
        sink_u32(sink, call->call_column);
        sink_text(sink, call->name);
        sink_text(sink, call->call_file);
    }
    sink_bytes(sink, function->steps, function->step_count * STEP_SIZE);
}

static uint32_t stored_kind(const struct change *change)
{
    const struct perfloom_jit_function *function = &change->function;
    bool has_origin = has_tier(function) || function->piece_of || function->existed_since;
    return change->kind | (has_origin ? HAS_ORIGIN : 0);
}

static void put_change(struct sink *sink, const struct change *change)
{
    const struct perfloom_jit_function *function = &change->function;
    uint32_t kind = stored_kind(change);
    if (kind > CHANGE_UNLOAD)
        sink_patch_u32(sink, BATCH_VERSION_AT, SECOND_VERSION);
    sink_u32(sink, kind);
    if (change->kind != CHANGE_LOAD) {
        sink_u64(sink, change->old_address);
        sink_u64(sink, change->old_size);
    }
    if (change->kind == CHANGE_PATCH)
        sink_bytes(sink, change->patch, (size_t)change->old_size);
    if (change->kind == CHANGE_DEOPTIMIZE)
        sink_text(sink, change->reason);
    if (!has_function(change))
        return;
    const uint64_t numbers[] = {
        function->address,      function->room_after,    function->eh_frame_address,
        function->code_size,    function->eh_frame_size, function->line_count,
        function->inline_count, function->step_count,
    };
    sink_bytes(sink, numbers, sizeof numbers);
    sink_text(sink, function->name);
    sink_bytes(sink, function->code, function->code_size);
    sink_bytes(sink, function->eh_frame, function->eh_frame_size);
    put_arrays(sink, function);
    if (kind & HAS_ORIGIN) {
        sink_text(sink, function->tier);
        sink_u64(sink, function->piece_of);
        sink_u64(sink, function->existed_since);
    }
}

static int reserve(struct batch *batch, uint64_t size, struct perfloom_error *error)
{
    if (size <= batch->capacity)
        return 0;
    unsigned char *bytes = size <= SIZE_MAX / 2 ? realloc(batch->bytes, (size_t)size * 2) : NULL;
    if (!bytes)
        return plj_fail_system(error, ENOMEM, "cannot grow a batch");
    batch->bytes = bytes;
    batch->capacity = (size_t)size * 2;
    return 0;
}

static void commit(struct batch *batch, struct sink *sink)
{
    sink_patch(sink, BATCH_SIZE_AT, &sink->size, sizeof sink->size);
    batch->size = (size_t)sink->size;
}

int plj_batch_start(struct batch *batch, struct perfloom_error *error)
{
    TRY(reserve(batch, 512, error));
    struct sink sink = {batch->bytes, 0};
    sink_u32(&sink, BATCH_MAGIC);
    sink_u32(&sink, FIRST_VERSION);
    sink_u64(&sink, 0);
    commit(batch, &sink);
    return 0;
}

int plj_batch_add(struct batch *batch, const struct change *change, struct perfloom_error *error)
{
    struct sink sink = {NULL, batch->size};
    put_change(&sink, change);
    TRY(reserve(batch, sink.size, error));
    sink = (struct sink){batch->bytes, batch->size};
    put_change(&sink, change);
    commit(batch, &sink);
    return 0;
}

/* ---- Reading ---- */

struct batch_decoder {
    struct source source;
    /* Holds one function's arrays. The checking pass grows it for good, so that memory cannot run
     * out halfway through the second. */
    struct batch scratch;
};

static size_t read_count(struct source *source, size_t item_size)
{
    uint64_t count = source_u64(source);
    if (count > source_left(source) / item_size)
        source_fail(source);
    return source->failed ? 0 : (size_t)count;
}

static void read_lines(struct source *source, struct perfloom_jit_line *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        lines[i].offset = source_u32(source);
        lines[i].line = source_u32(source);
        lines[i].column = source_u32(source);
        lines[i].frame = source_u32(source);
        lines[i].file = source_text(source);
    }
}

static void read_inlines(struct source *source, struct perfloom_jit_inline *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        calls[i].caller = source_u32(source);
        calls[i].call_line = source_u32(source);
        calls[i].call_column = source_u32(source);
        calls[i].name = source_text(source);
        calls[i].call_file = source_text(source);
        calls[i].reserved = 0;
    }
}

static int read_arrays(struct batch_decoder *decoder, struct perfloom_jit_function *function,
                       struct perfloom_error *error)
{
    uint64_t inlines_at = (uint64_t)function->line_count * sizeof *function->lines;
    uint64_t steps_at = inlines_at + (uint64_t)function->inline_count * sizeof *function->inlines;
    size_t steps_size = function->step_count * STEP_SIZE;
    TRY(reserve(&decoder->scratch, steps_at + steps_size + 1, error));
    void *lines = decoder->scratch.bytes, *inlines = decoder->scratch.bytes + inlines_at,
         *steps = decoder->scratch.bytes + steps_at;
    read_lines(&decoder->source, lines, function->line_count);
    read_inlines(&decoder->source, inlines, function->inline_count);
    const unsigned char *stored_steps = source_take(&decoder->source, steps_size);
    if (stored_steps)
        memcpy(steps, stored_steps, steps_size);
    function->lines = lines;
    function->inlines = inlines;
    function->steps = steps;
    return 0;
}

static int read_function(struct batch_decoder *decoder, struct perfloom_jit_function *function,
                         struct perfloom_error *error)
{
    struct source *source = &decoder->source;
    function->address = source_u64(source);
    function->room_after = (size_t)source_u64(source);
    function->eh_frame_address = source_u64(source);
    function->code_size = read_count(source, 1);
    function->eh_frame_size = read_count(source, 1);
    function->line_count = read_count(source, LINE_SIZE);
    function->inline_count = read_count(source, INLINE_SIZE);
    function->step_count = read_count(source, STEP_SIZE);
    function->name = source_text(source);
    function->code = source_take(source, function->code_size);
    function->eh_frame = source_take(source, function->eh_frame_size);
    return read_arrays(decoder, function, error);
}

static int read_change(struct batch_decoder *decoder, struct change *change,
                       struct perfloom_error *error)
{
    struct source *source = &decoder->source;
    uint32_t stored = source_u32(source), kind = stored & ~(uint32_t)HAS_ORIGIN;
    if (kind < CHANGE_LOAD || kind > (stored & HAS_ORIGIN ? CHANGE_MOVE : CHANGE_DEOPTIMIZE))
        return plj_fail(error, EINVAL, "malformed batch: an entry is of an unknown kind");
    *change = (struct change){.kind = (enum change_kind)kind};
    if (kind != CHANGE_LOAD) {
        change->old_address = source_u64(source);
        change->old_size = source_u64(source);
    }
    if (kind == CHANGE_PATCH)
        change->patch = source_take(source, change->old_size);
    if (kind == CHANGE_DEOPTIMIZE)
        change->reason = source_text(source);
    if (has_function(change))
        TRY(read_function(decoder, &change->function, error));
    if (stored & HAS_ORIGIN) {
        change->function.tier = source_text(source);
        change->function.piece_of = source_u64(source);
        change->function.existed_since = source_u64(source);
    }
    if (source->failed)
        return plj_fail(error, EINVAL, "malformed batch: an entry runs past its end");
    return plj_change_check(change, error);
}

static int read_header(struct source *source, struct perfloom_error *error)
{
    size_t size = source_left(source);
    uint32_t magic = source_u32(source), version = source_u32(source);
    uint64_t stated_size = source_u64(source);
    if (source->failed || magic != BATCH_MAGIC)
        return plj_fail(error, EINVAL, "malformed batch: it does not start with a batch's header");
    if (version != FIRST_VERSION && version != SECOND_VERSION)
        return plj_fail(
            error, ENOTSUP,
            "the batch is of version %u and this libperfloom-jit reads up to version %d; "
            "update it",
            (unsigned)version, SECOND_VERSION);
    if (stated_size != size)
        return plj_fail(error, EINVAL, "malformed batch: it has %zu bytes but states %llu", size,
                        (unsigned long long)stated_size);
    return 0;
}

static int walk(struct batch_decoder *decoder, struct source source, change_handler *handler,
                void *context, struct perfloom_error *error)
{
    decoder->source = source;
    TRY(read_header(&decoder->source, error));
    while (source_left(&decoder->source)) {
        struct change change;
        TRY(read_change(decoder, &change, error));
        if (handler)
            TRY(handler(context, &change, error));
    }
    return 0;
}

int plj_batch_replay(const void *bytes, size_t size, change_handler *handler, void *context,
                     struct perfloom_error *error)
{
    struct batch_decoder decoder = {0};
    int failure = walk(&decoder, source_over(bytes, size), NULL, NULL, error);
    if (!failure)
        failure = walk(&decoder, source_over(bytes, size), handler, context, error);
    free(decoder.scratch.bytes);
    return failure;
}
