#include "engine/replay/recorder/diversion.h"

#include "engine/cache/x86/rescue_code.h"
#include "engine/replay/recorded/spaces.h"

enum { LARGEST_SHORTENED = 1 << 20 };

static u8 *scratch_of(const struct recorded_thread *thread, u64 *address)
{
    u8 *scratch = cache_scratch(thread->space->cache, address) + thread->call.scratch.address;
    *address += thread->call.scratch.address;
    return scratch;
}

/* It lies at the end of the scratch memory. */
static size_t size_of_rescue(const struct call_buffers *buffers)
{
    return sizeof(struct rescue) + 2 * buffers->all.count * sizeof(struct rescue_move);
}

/* What has had to wait for its data may return less than was asked for. */
static void shorten(struct recorded_call *call)
{
    const struct call_output *output = call->row.outputs;
    struct call_buffer *buffer = call->buffers.all.items;
    if (output->shape != SHAPE_RESULT || buffer->argument != output->argument ||
        buffer->capacity <= LARGEST_SHORTENED)
        return;
    buffer->capacity = LARGEST_SHORTENED;
    call->given.arguments[output->by - 1] = LARGEST_SHORTENED / output->size;
}

bool diversion_begin(struct recorded_thread *thread)
{
    struct recorded_call *call = &thread->call;
    struct recorded_space *space = thread->space;
    pid_t tid = thread->tracee->tid;
    if (!call->buffers.all.count || (call->row.traits & TRAIT_PINNED) || recorded_is_alone(space) ||
        space->shuns_scratch)
        return true;
    /* What a fault does to a call is for the kernel to say. A size alone may be false. */
    if (!call_buffers_are_writable(&call->buffers, tid, !call->has_slept))
        return call->has_slept;
    if (call->has_slept)
        shorten(call);
    else if (space->has_keys)
        return false;
    call->scratch = space_take_scratch(space, call_buffers_lay_out(&call->buffers) +
                                                  size_of_rescue(&call->buffers));
    u64 address = 0;
    u8 *scratch = call->scratch.size ? scratch_of(thread, &address) : NULL;
    if (scratch && call_buffers_divert(&call->buffers, tid, scratch, address, &call->given))
        return true;
    space_return_scratch(space, &call->scratch);
    return call->has_slept;
}

static void plan_rescue(const struct call_buffers *buffers, struct rescue *rescue, u64 scratch,
                        u64 address)
{
    struct rescue_move *move = rescue->moves;
    vec_for_each (buffer, &buffers->all) {
        const struct call_buffer *parent = &buffers->all.items[buffer->parent];
        if (buffer->fill != FILL_NONE)
            *move++ = (struct rescue_move){scratch + buffer->scratch_at, buffer->address,
                                           buffer->capacity, buffer->fill == FILL_BY_RESULT, 0};
        if (buffer->argument || parent->fill == FILL_NONE)
            continue;
        /* The parent has been copied back with a pointer to scratch memory. */
        *move = (struct rescue_move){address + (u64)((u8 *)&move->word - (u8 *)rescue),
                                     parent->address + buffer->at, sizeof(u64),
                                     .word = buffer->address};
        move++;
    }
    rescue->unit = buffers->unit;
    rescue->count = (u64)(move - rescue->moves);
}

void diversion_lead(struct recorded_thread *thread, struct registers *registers)
{
    struct recorded_call *call = &thread->call;
    call->entered = *registers;
    if (call->is_filtered) { /* a filter must see where it is made, so there is no rescue */
        tracee_bind_life(thread->tracee, true);
        return;
    }
    u64 address, offset = call->scratch.size - size_of_rescue(&call->buffers);
    struct rescue *rescue = (struct rescue *)(scratch_of(thread, &address) + offset);
    rescue->registers = *registers;
    plan_rescue(&call->buffers, rescue, address, address + offset);
    rescue_lead(&thread->space->cache->translation, address + offset, registers);
}

bool diversion_return(struct recorded_thread *thread, i64 result)
{
    thread->registers = thread->call.entered;
    return call_buffers_return(&thread->call.buffers, thread->tracee->tid,
                               scratch_of(thread, &(u64){0}), result);
}

void diversion_end(struct recorded_thread *thread)
{
    if (thread->call.scratch.size && thread->call.is_filtered)
        tracee_bind_life(thread->tracee, false);
    space_return_scratch(thread->space, &thread->call.scratch);
}
