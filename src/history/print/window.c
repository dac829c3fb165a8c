#include "history/print/window.h"

#include "history/decode/packets.h"
#include "history/decode/segments.h"

enum {
    NUMBERING_LIMIT = 1 << 20, /* bytes that are decoded just to count from the start */
    LEAD_IN = 128 << 10,       /* bytes before a window that are read to learn the stack */
};

static u64 add_up_to_all(u64 a, u64 b)
{
    return a + MIN(b, HISTORY_ALL - a);
}

/* The index of a segment's first instruction. `to_end` is how many there are from it on. */
static struct error *index_of(struct history_thread *thread, size_t segment, u64 to_end, i64 *index)
{
    u64 uncounted = 0;
    for (size_t i = 0; i < segment; i++)
        if (!thread->segments.items[i].has_count)
            uncounted += thread->segments.items[i].piece.packets.size;
    *index = -(i64)to_end;
    if (uncounted > NUMBERING_LIMIT || segment == thread->segments.count)
        return NULL;
    TRY(history_thread_number(thread, segment + 1));
    *index = (i64)thread->segments.items[segment].piece.first_instruction;
    return NULL;
}

/* Offsets count instructions from the start of `segment`. */
struct instruction_range {
    size_t segment;
    u64 start, end;
    i64 index; /* at offset 0 */
};

static struct error *count_segment(struct history_thread *thread, size_t segment, struct flow *flow,
                                   u64 *count)
{
    if (!thread->segments.items[segment].has_count)
        TRY(flow_decode(flow, thread, segment));
    *count = thread->segments.items[segment].piece.instructions;
    return NULL;
}

static struct error *find_from_end(struct history_thread *thread, struct history_window window,
                                   struct flow *flow, struct instruction_range *range)
{
    u64 wanted = add_up_to_all(window.skip, window.count), held = 0, count;
    for (range->segment = thread->segments.count; range->segment && held < wanted; held += count)
        TRY(count_segment(thread, --range->segment, flow, &count));
    range->start = held - MIN(held, wanted);
    range->end = window.skip ? held - MIN(held, window.skip) : HISTORY_ALL;
    return index_of(thread, range->segment, held, &range->index);
}

static struct error *find_from_start(struct history_thread *thread, struct history_window window,
                                     struct flow *flow, struct instruction_range *range)
{
    range->start = window.skip;
    for (u64 count; range->start && range->segment < thread->segments.count; range->segment++) {
        TRY(count_segment(thread, range->segment, flow, &count));
        if (count > range->start)
            break;
        range->start -= count;
    }
    range->end = add_up_to_all(range->start, window.count);
    return index_of(thread, range->segment, 0, &range->index);
}

static struct error *visit_flow(const struct flow *flow, const struct instruction_range *range,
                                const struct instruction_visitor *visitor, u64 *offset)
{
    vec_for_each (run, &flow->runs) {
        u64 start = *offset, end = *offset += flow_run_length(flow, run);
        if (start >= range->end)
            break;
        if (start < range->start && end <= range->start)
            continue;
        u64 from = MAX(start, range->start), to = MIN(end, range->end);
        if (!run->block)
            TRY(visitor->gap(visitor->context, &flow->gaps.items[run->gap]));
        else
            TRY(visitor->run(visitor->context, run, (u32)(from - start), (u32)(to - start),
                             (i64)((u64)range->index + from)));
    }
    return NULL;
}

struct error *window_visit_instructions(struct history_thread *thread, struct history_window window,
                                        const struct instruction_visitor *visitor)
{
    SCOPED(flow_free) struct flow flow = {0};
    struct instruction_range range = {0};
    TRY((window.from_end ? find_from_end : find_from_start)(thread, window, &flow, &range));
    u64 offset = 0;
    for (size_t i = range.segment; i < thread->segments.count && offset < range.end; i++) {
        TRY(flow_decode(&flow, thread, i));
        TRY(visit_flow(&flow, &range, visitor, &offset));
    }
    return NULL;
}

struct stay_walk {
    const struct stay_window *window;
    const struct stay_visitor *visitor; /* NULL only counts */
    struct flow flow;
    struct call_stack stack;
    struct stay stay; /* the open one, if it has a block */
    u64 closed, end;  /* in stays */
    u64 instructions;
};

static void stay_walk_free(struct stay_walk *walk)
{
    flow_free(&walk->flow);
    call_stack_free(&walk->stack);
}

static bool is_in_window(const struct stay_walk *walk)
{
    return walk->visitor && walk->closed >= walk->window->skip && walk->closed < walk->end;
}

static struct error *close_stay(struct stay_walk *walk, u64 time)
{
    struct stay *stay = &walk->stay;
    if (!stay->block)
        return NULL;
    stay->end_time = MAX(time, stay->start_time);
    if (is_in_window(walk))
        TRY(walk->visitor->stay(walk->visitor->context, stay));
    stay->block = NULL;
    walk->closed++;
    return NULL;
}

static struct error *walk_gap(struct stay_walk *walk, const struct gap *gap)
{
    TRY(close_stay(walk, walk->stack.last.time));
    call_stack_pass_gap(&walk->stack, gap);
    walk->instructions += gap->instructions;
    return is_in_window(walk) && walk->visitor->gap
               ? walk->visitor->gap(walk->visitor->context, gap)
               : NULL;
}

static struct error *walk_run(struct stay_walk *walk, const struct run *run)
{
    enum entry entry;
    TRY(call_stack_enter(&walk->stack, run, &entry));
    if (entry != ENTRY_NONE) {
        TRY(close_stay(walk, run->time));
        walk->stay = (struct stay){.block = run->block,
                                   .entry = entry,
                                   .index = (i64)((u64)walk->window->index + walk->instructions),
                                   .depth = call_stack_depth(&walk->stack),
                                   .start_time = run->time,
                                   .expected = vec_last(&walk->stack.frames)->return_address};
    }
    walk->stay.instructions += run->count;
    walk->instructions += run->count;
    return NULL;
}

static struct error *walk_stays(struct stay_walk *walk)
{
    struct history_thread *thread = walk->window->thread;
    walk->end = add_up_to_all(walk->window->skip, walk->window->count);
    for (size_t i = walk->window->segment; i < thread->segments.count && walk->closed < walk->end;
         i++) {
        TRY(flow_decode(&walk->flow, thread, i));
        call_stack_begin_segment(&walk->stack, &thread->segments.items[i]);
        vec_for_each (run, &walk->flow.runs)
            TRY(run->block ? walk_run(walk, run)
                           : walk_gap(walk, &walk->flow.gaps.items[run->gap]));
    }
    return close_stay(walk, walk->stack.last.time);
}

/* The latest segment that starts at least `bytes` before `segment`, or the first. */
static size_t go_back(const struct history_thread *thread, size_t segment, u64 bytes)
{
    for (u64 passed = 0; segment && passed < bytes;)
        passed += thread->segments.items[--segment].piece.packets.size;
    return segment;
}

static struct error *count_stays(struct history_thread *thread, size_t segment, u64 *stays,
                                 u64 *instructions)
{
    struct stay_window rest = {.thread = thread, .segment = segment, .count = HISTORY_ALL};
    SCOPED(stay_walk_free) struct stay_walk walk = {.window = &rest};
    TRY(walk_stays(&walk));
    *stays = walk.closed;
    *instructions = walk.instructions;
    return NULL;
}

struct error *window_find_stays(struct history_thread *thread, struct history_window window,
                                struct stay_window *found)
{
    *found = (struct stay_window){.thread = thread, .skip = window.skip, .count = window.count};
    if (!window.from_end)
        return index_of(thread, 0, 0, &found->index);
    u64 wanted = add_up_to_all(window.skip, window.count), stays, instructions, reach = LEAD_IN;
    do {
        found->segment = go_back(thread, thread->segments.count, reach);
        TRY(count_stays(thread, found->segment, &stays, &instructions));
        reach *= 4;
    } while (found->segment && stays / 2 <= wanted);
    found->skip = stays - MIN(stays, wanted);
    found->count = window.skip ? stays - MIN(stays, window.skip) - found->skip : HISTORY_ALL;
    return index_of(thread, found->segment, instructions, &found->index);
}

struct error *window_has_times(const struct stay_window *window, bool *has_times)
{
    const struct history_thread *thread = window->thread;
    SCOPED(packet_reader_close) struct packet_reader reader = {0};
    *has_times = false;
    vec_for_each (segment, &thread->segments) {
        struct bytes packets = segment->piece.packets;
        size_t start = pt_find_psb(packets, 0);
        if (start == packets.size)
            continue;
        TRY(packet_reader_open(&reader, &thread->history->setup,
                               (struct bytes){packets.data + start, packets.size - start}));
        *has_times = reader.start_tsc != 0;
        break;
    }
    return NULL;
}

struct error *window_visit_stays(const struct stay_window *window,
                                 const struct stay_visitor *visitor)
{
    SCOPED(stay_walk_free) struct stay_walk walk = {.window = window, .visitor = visitor};
    return walk_stays(&walk);
}
