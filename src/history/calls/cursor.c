#include "history/calls/cursor.h"

#include "history/calls/calls.h"
#include "history/decode/segments.h"

#define NO_SEGMENT SIZE_MAX

struct position {
    size_t segment, run;
    u32 instruction;
};

/* The stack at the start of a segment. */
struct checkpoint {
    size_t segment;
    struct call_stack stack;
};

/* The trace left its outermost frame here. With no block it started afresh. */
struct outer_step {
    struct position at;
    const struct block *block;
    bool was_interrupted;
};

struct history_cursor {
    struct history_thread *thread;
    struct position at; /* at the end: that of the last run, which may be empty */
    bool is_at_end, follows_gap;
    struct run run; /* its block is NULL if the thread ran nothing, or ends in a gap */

    size_t loaded;
    struct flow flow;

    VEC(struct checkpoint) checkpoints;
    VEC(struct outer_step) outer_steps;
    size_t measured; /* the segment that `depths` are of */
    VEC(i64) depths;
    source_stack lines;
};

static struct error *load(struct history_cursor *cursor, size_t segment)
{
    if (LIKELY(cursor->loaded == segment))
        return NULL;
    cursor->loaded = NO_SEGMENT;
    TRY(flow_decode(&cursor->flow, cursor->thread, segment));
    cursor->loaded = segment;
    return NULL;
}

/* Each of the next two moves `at` to the neighbouring run, or gives NULL if there is none. */
static struct error *previous_run(struct history_cursor *cursor, struct position *at,
                                  const struct run **run)
{
    *run = NULL;
    while (!at->run) {
        if (!at->segment)
            return NULL;
        TRY(load(cursor, --at->segment));
        at->run = cursor->flow.runs.count;
    }
    TRY(load(cursor, at->segment));
    *run = &cursor->flow.runs.items[--at->run];
    return NULL;
}

static struct error *next_run(struct history_cursor *cursor, struct position *at,
                              const struct run **run)
{
    *run = NULL;
    for (at->run++; at->segment < cursor->thread->segments.count; at->segment++, at->run = 0) {
        TRY(load(cursor, at->segment));
        if (at->run < cursor->flow.runs.count) {
            *run = &cursor->flow.runs.items[at->run];
            break;
        }
    }
    return NULL;
}

/* The same, to a run with instructions. Says whether a gap was passed. */
static struct error *previous_code(struct history_cursor *cursor, struct position *at,
                                   const struct run **run, bool *passed_gap)
{
    *passed_gap = false;
    do {
        TRY(previous_run(cursor, at, run));
        *passed_gap |= *run && !(*run)->block;
    } while (*run && !(*run)->count);
    return NULL;
}

/* Looks back for a gap only when it stands at a run's first instruction. */
static struct error *arrive(struct history_cursor *cursor, struct position at,
                            const struct run *run)
{
    cursor->at = at;
    cursor->run = *run;
    cursor->is_at_end = cursor->follows_gap = false;
    return at.instruction ? NULL : previous_code(cursor, &at, &run, &cursor->follows_gap);
}

static struct error *go_to_end(struct history_cursor *cursor)
{
    const struct run *run;
    cursor->at = (struct position){.segment = cursor->thread->segments.count};
    TRY(previous_run(cursor, &cursor->at, &run));
    cursor->run = run ? *run : (struct run){0};
    cursor->at.instruction = cursor->run.count;
    cursor->is_at_end = true;
    cursor->follows_gap = run && !run->block;
    return NULL;
}

struct error *history_cursor_open(struct history_thread *thread, struct history_cursor **cursor)
{
    OWNED(history_cursor) opened = malloc(sizeof *opened);
    TRY_ALLOC(opened);
    *opened =
        (struct history_cursor){.thread = thread, .loaded = NO_SEGMENT, .measured = NO_SEGMENT};
    TRY(go_to_end(opened));
    *cursor = TAKE(opened);
    return NULL;
}

void history_cursor_close(struct history_cursor *cursor)
{
    if (!cursor)
        return;
    vec_for_each (checkpoint, &cursor->checkpoints)
        call_stack_free(&checkpoint->stack);
    vec_free(&cursor->checkpoints);
    vec_free(&cursor->outer_steps);
    vec_free(&cursor->depths);
    vec_free(&cursor->lines);
    flow_free(&cursor->flow);
    free(cursor);
}

struct error *history_cursor_back(struct history_cursor *cursor, bool *moved)
{
    struct position at = cursor->at;
    const struct run *run = &cursor->run;
    bool passed_gap;
    if (!at.instruction)
        TRY(previous_code(cursor, &at, &run, &passed_gap));
    *moved = run != NULL;
    if (!run)
        return NULL;
    at.instruction = (at.instruction ? at.instruction : run->count) - 1;
    return arrive(cursor, at, run);
}

/* To the first instruction after the run at `at`. */
static struct error *go_past(struct history_cursor *cursor, struct position at)
{
    const struct run *run;
    do
        TRY(next_run(cursor, &at, &run));
    while (run && !run->count);
    at.instruction = 0;
    return run ? arrive(cursor, at, run) : go_to_end(cursor);
}

struct error *history_cursor_forward(struct history_cursor *cursor, bool *moved)
{
    *moved = !cursor->is_at_end;
    if (!*moved)
        return NULL;
    if (cursor->at.instruction + 1 == cursor->run.count)
        return go_past(cursor, cursor->at);
    cursor->at.instruction++;
    cursor->follows_gap = false;
    return NULL;
}

struct error *history_cursor_seek(struct history_cursor *cursor, u64 index)
{
    struct history_thread *thread = cursor->thread;
    size_t segment = 0;
    for (; segment + 1 < thread->segments.count; segment++) {
        TRY(history_thread_number(thread, segment + 2));
        if (thread->segments.items[segment + 1].piece.first_instruction > index)
            break;
    }
    if (!thread->segments.count)
        return NULL;
    TRY(load(cursor, segment));
    u64 first = thread->segments.items[segment].piece.first_instruction;
    struct position at = {.segment = segment};
    for (; at.run < cursor->flow.runs.count; at.run++) {
        const struct run *run = &cursor->flow.runs.items[at.run];
        if (run->count && first + run->count > index) {
            at.instruction = (u32)(MAX(index, first) - first);
            return arrive(cursor, at, run);
        }
        first += flow_run_length(&cursor->flow, run);
    }
    return go_past(cursor, at);
}

bool history_cursor_at_end(const struct history_cursor *cursor)
{
    return cursor->is_at_end;
}

static bool knows_address(const struct history_cursor *cursor)
{
    const struct block *block = cursor->run.block;
    return block && (!cursor->is_at_end || !run_is_whole(&cursor->run) ||
                     block->exit == EXIT_FALLS_THROUGH || block->exit == EXIT_SYSTEM_CALL);
}

u64 history_cursor_address(const struct history_cursor *cursor)
{
    return knows_address(cursor) ? block_address_of(cursor->run.block, cursor->at.instruction) : 0;
}

size_t history_cursor_read_code(const struct history_cursor *cursor, u64 address, void *buffer,
                                size_t size)
{
    const struct history_thread *thread = cursor->thread;
    struct history_code *code = thread->history->code;
    if (cursor->is_at_end)
        return history_read_code(thread, address, buffer, size);
    u64 moment = cursor->run.time && code->times_are_moments
                     ? cursor->run.time
                     : thread->segments.items[cursor->at.segment].piece.moment;
    struct code_context context = {.pid = thread->pid, .moment = MIN(moment, LATEST_MOMENT)};
    return history_code_copy(code, context, address, buffer, size);
}

bool history_cursor_follows_gap(const struct history_cursor *cursor)
{
    return cursor->follows_gap;
}

struct error *history_cursor_index(struct history_cursor *cursor, u64 *index)
{
    *index = 0;
    if (!cursor->thread->segments.count)
        return NULL;
    TRY(history_thread_number(cursor->thread, cursor->at.segment + 1));
    TRY(load(cursor, cursor->at.segment));
    *index = cursor->thread->segments.items[cursor->at.segment].piece.first_instruction;
    size_t runs = MIN(cursor->at.run + cursor->is_at_end, cursor->flow.runs.count);
    for (size_t i = 0; i < runs; i++)
        *index += flow_run_length(&cursor->flow, &cursor->flow.runs.items[i]);
    *index += cursor->is_at_end ? 0 : cursor->at.instruction;
    return NULL;
}

typedef struct error *run_observer(struct history_cursor *cursor, const struct call_stack *stack,
                                   struct position at, enum entry entry, bool left_outermost);

/* Takes the stack through a segment's first `runs` runs. */
static struct error *follow_segment(struct history_cursor *cursor, struct call_stack *stack,
                                    size_t segment, size_t runs, run_observer *observe)
{
    TRY(load(cursor, segment));
    call_stack_begin_segment(stack, &cursor->thread->segments.items[segment]);
    for (size_t i = 0; i < MIN(runs, cursor->flow.runs.count); i++) {
        const struct run *run = &cursor->flow.runs.items[i];
        enum entry entry = ENTRY_NONE;
        i64 outermost = stack->outermost_depth;
        if (run->block)
            TRY(call_stack_enter(stack, run, &entry));
        else
            call_stack_pass_gap(stack, &cursor->flow.gaps.items[run->gap]);
        if (observe)
            TRY(observe(cursor, stack, (struct position){segment, i, 0}, entry,
                        run->block && stack->outermost_depth < outermost));
    }
    return NULL;
}

static struct error *note_outer_step(struct history_cursor *cursor, const struct call_stack *stack,
                                     struct position at, enum entry entry, bool left_outermost)
{
    if (entry == ENTRY_START || entry == ENTRY_EXEC)
        return vec_push(&cursor->outer_steps, (struct outer_step){.at = at});
    if (!left_outermost)
        return NULL;
    return vec_push(&cursor->outer_steps,
                    (struct outer_step){at, stack->last.block, entry == ENTRY_RESUME});
}

/* A deep stack is saved more rarely, so that the checkpoints stay smaller than the trace. */
static struct error *follow_all(struct history_cursor *cursor)
{
    SCOPED(call_stack_free) struct call_stack stack = {0};
    size_t unsaved = 0;
    for (size_t segment = 0; segment < cursor->thread->segments.count; segment++) {
        if (stack.frames.count * sizeof(struct call_frame) <= unsaved) {
            TRY(vec_push(&cursor->checkpoints, (struct checkpoint){.segment = segment}));
            TRY(call_stack_copy(&vec_last(&cursor->checkpoints)->stack, &stack));
            unsaved = 0;
        }
        TRY(follow_segment(cursor, &stack, segment, SIZE_MAX, note_outer_step));
        unsaved += cursor->thread->segments.items[segment].piece.packets.size;
    }
    return NULL;
}

/* The stack at the start of the cursor's segment. */
static struct error *restore_stack(struct history_cursor *cursor, struct call_stack *stack)
{
    if (!cursor->checkpoints.count)
        TRY(follow_all(cursor));
    const struct checkpoint *saved = vec_floor(&cursor->checkpoints, segment, cursor->at.segment);
    TRY(call_stack_copy(stack, &saved->stack));
    for (size_t segment = saved->segment; segment < cursor->at.segment; segment++)
        TRY(follow_segment(cursor, stack, segment, SIZE_MAX, NULL));
    return NULL;
}

static struct error *note_depth(struct history_cursor *cursor, const struct call_stack *stack,
                                struct position at, enum entry entry, bool left_outermost)
{
    (void)at, (void)entry, (void)left_outermost;
    return vec_push(&cursor->depths, call_stack_depth(stack));
}

struct error *history_cursor_depth(struct history_cursor *cursor, i64 *depth)
{
    *depth = 0;
    if (!cursor->run.block)
        return NULL;
    if (cursor->measured != cursor->at.segment) {
        SCOPED(call_stack_free) struct call_stack stack = {0};
        cursor->measured = NO_SEGMENT;
        cursor->depths.count = 0;
        TRY(restore_stack(cursor, &stack));
        TRY(follow_segment(cursor, &stack, cursor->at.segment, SIZE_MAX, note_depth));
        cursor->measured = cursor->at.segment;
    }
    *depth = cursor->depths.items[cursor->at.run];
    return NULL;
}

static struct error *add_outer_frames(const struct history_cursor *cursor,
                                      history_frame_vec *frames)
{
    vec_for_each (step, &cursor->outer_steps) {
        if (step->at.segment < cursor->at.segment ||
            (step->at.segment == cursor->at.segment && step->at.run <= cursor->at.run))
            continue;
        if (!step->block)
            break;
        TRY(vec_push(frames,
                     (struct history_frame){step->block->address, step->block->function->name,
                                            step->was_interrupted}));
    }
    return NULL;
}

struct error *history_cursor_frames(struct history_cursor *cursor, history_frame_vec *frames)
{
    frames->count = 0;
    if (!cursor->run.block)
        return NULL;
    SCOPED(call_stack_free) struct call_stack stack = {0};
    TRY(restore_stack(cursor, &stack));
    TRY(follow_segment(cursor, &stack, cursor->at.segment, cursor->at.run + 1, NULL));
    struct history_frame next = {.address = history_cursor_address(cursor)};
    for (size_t i = stack.frames.count; i-- > 0;) {
        const struct call_frame *frame = &stack.frames.items[i];
        next.function = frame->function->name;
        TRY(vec_push(frames, next));
        next = (struct history_frame){frame->return_address, NULL, frame->is_interruption};
    }
    return add_outer_frames(cursor, frames);
}

struct error *history_cursor_source(struct history_cursor *cursor, struct history_source *source)
{
    const struct block *block = cursor->run.block;
    *source = (struct history_source){0};
    if (!block)
        return NULL;
    struct place place = block->place.place;
    TRY(module_frames(place.module, place.address + block->offsets[cursor->at.instruction],
                      &cursor->lines));
    source->function = block->function->name;
    if (cursor->lines.count) {
        source->file = cursor->lines.items[0].file;
        source->line = cursor->lines.items[0].line;
        source->inline_depth = (u32)cursor->lines.count - 1;
    }
    return NULL;
}
