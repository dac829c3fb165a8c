#include "history/decode/segments.h"

#include "history/decode/flow.h"

struct error *history_thread_number(struct history_thread *thread, size_t count)
{
    SCOPED(flow_free) struct flow flow = {0};
    for (; thread->numbered < count; thread->numbered++) {
        if (!thread->numbered)
            continue;
        struct history_segment *before = &thread->segments.items[thread->numbered - 1];
        if (!before->has_count)
            TRY(flow_decode(&flow, thread, thread->numbered - 1));
        before[1].piece.first_instruction =
            before->piece.first_instruction + before->piece.instructions;
    }
    return NULL;
}

static struct error *check_code_is_current(struct history_thread *thread, const struct flow *flow,
                                           bool *is_current)
{
    struct code_context context = history_thread_last_context(thread);
    vec_for_each (run, &flow->runs) {
        const struct block *then = run->block;
        if (!run->count || block_holds_at(then, context.moment))
            continue;
        struct block *now;
        TRY(block_cache_get(thread->history->blocks, context, then->machine, then->address, &now));
        size_t size = MIN(then->end, now->end) - then->address;
        *is_current = size && memcmp(then->code, now->code, size) == 0;
        if (!*is_current)
            break;
    }
    return NULL;
}

struct error *history_thread_count_outdated(struct history_thread *thread, size_t *count)
{
    SCOPED(flow_free) struct flow flow = {0};
    for (*count = thread->segments.count; *count; --*count) {
        const struct pt_piece *piece = &thread->segments.items[*count - 1].piece;
        bool is_current = true;
        if (!(piece->flags & PT_PIECE_COUNTED) ||
            piece->moment != history_thread_last_context(thread).moment) {
            TRY(flow_decode(&flow, thread, *count - 1));
            TRY(check_code_is_current(thread, &flow, &is_current));
        }
        if (!is_current)
            break;
    }
    return NULL;
}
