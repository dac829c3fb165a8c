#include "engine/replay/calls/call_buffers.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/process/pages.h"
#include "kernel/tracee.h"

enum { PAGE = 4096, MOST_VECTORS = 1024, MOST_BYTES = INT32_MAX, MOST_MEASURED = 1 << 20 };

struct buffer_search {
    struct call_buffers *buffers;
    const struct system_call *call;
    const struct process_files *files;
    enum buffer_fill data; /* how received data fills its buffers */
};

static struct error *add(const struct buffer_search *search, struct call_buffer buffer)
{
    buffer.capacity = MIN(buffer.capacity, MOST_BYTES);
    return buffer.address && buffer.capacity ? vec_push(&search->buffers->all, buffer) : NULL;
}

struct error *call_buffers_add(struct call_buffers *buffers, u64 address, u64 size)
{
    return add(&(struct buffer_search){.buffers = buffers},
               (struct call_buffer){.address = address, .capacity = size});
}

static struct call_buffer inside(u32 parent, size_t at, const void *address, u64 capacity)
{
    return (struct call_buffer){
        .address = (uintptr_t)address, .capacity = capacity, .parent = parent, .at = (u32)at};
}

/* The capacity of `array` is its count. */
static struct error *add_vector(const struct buffer_search *search, struct call_buffer array)
{
    struct iovec parts[MOST_VECTORS];
    size_t count = array.capacity;
    u32 parent = (u32)search->buffers->all.count;
    array.capacity *= sizeof *parts;
    array.fill = FILL_NONE;
    if (!count || count > MOST_VECTORS ||
        !process_files_read(search->files, array.address, parts, array.capacity))
        return NULL;
    TRY(add(search, array));
    for (size_t i = 0; i < count; i++) {
        struct call_buffer part =
            inside(parent, i * sizeof *parts, parts[i].iov_base, parts[i].iov_len);
        part.fill = search->data;
        TRY(add(search, part));
    }
    return NULL;
}

static struct error *add_messages(const struct buffer_search *search, struct call_buffer headers,
                                  u64 count, size_t stride)
{
    u32 parent = (u32)search->buffers->all.count;
    headers.capacity = MIN(count, MOST_VECTORS) * stride;
    TRY(add(search, headers));
    struct msghdr m;
    for (size_t at = 0; at < headers.capacity &&
                        process_files_read(search->files, headers.address + at, &m, sizeof m);
         at += stride) {
        TRY(add(search, inside(parent, at + offsetof(struct msghdr, msg_name), m.msg_name,
                               MIN(m.msg_namelen, sizeof(struct sockaddr_storage)))));
        TRY(add(search, inside(parent, at + offsetof(struct msghdr, msg_control), m.msg_control,
                               MIN(m.msg_controllen, MOST_MEASURED))));
        TRY(add_vector(search, inside(parent, at + offsetof(struct msghdr, msg_iov), m.msg_iov,
                                      m.msg_iovlen)));
    }
    return NULL;
}

static struct error *add_output(const struct buffer_search *search,
                                const struct call_output *output)
{
    enum { FIRST_CAPABILITIES = 0x19980330, CAPABILITY_SET = 12 };
    const u64 *arguments = search->call->arguments;
    struct call_buffer buffer = {.address = arguments[output->argument - 1],
                                 .capacity = output->size,
                                 .argument = output->argument};
    u64 by = output->by ? arguments[output->by - 1] : 0;
    u32 word = 0;
    switch (output->shape) {
    case SHAPE_RESULT:
        buffer.fill = search->data;
        search->buffers->unit = output->size;
        buffer.capacity *= MIN(by, MOST_BYTES);
        break;
    case SHAPE_ARRAY:
        buffer.capacity *= (u32)by;
        break;
    case SHAPE_HEADED:
        buffer.capacity += MIN(by, MOST_BYTES);
        break;
    case SHAPE_BITS:
        buffer.capacity = align_up((u64)MAX((i32)by, 0), 64) / 8;
        break;
    case SHAPE_PAGES:
        buffer.capacity = align_up(by, PAGE) / PAGE;
        break;
    case SHAPE_MEASURED:
        process_files_read(search->files, by, &word, sizeof word);
        buffer.capacity = MIN(word, MOST_MEASURED);
        TRY(add(search, (struct call_buffer){
                            .address = by, .capacity = sizeof word, .argument = output->by}));
        break;
    case SHAPE_CAPABILITIES:
        process_files_read(search->files, by, &word, sizeof word);
        buffer.capacity = word == FIRST_CAPABILITIES ? CAPABILITY_SET : 2 * CAPABILITY_SET;
        break;
    case SHAPE_VECTOR:
        buffer.capacity = by;
        return add_vector(search, buffer);
    case SHAPE_MESSAGE:
        return add_messages(search, buffer, 1, sizeof(struct msghdr));
    case SHAPE_MESSAGES:
        return add_messages(search, buffer, (u32)by, sizeof(struct mmsghdr));
    default:
        break;
    }
    return add(search, buffer);
}

/* With MSG_TRUNC a stream drops what it counts. */
static bool result_tells_size(const struct system_call *call)
{
    if (call->number == SYS_recvfrom || call->number == SYS_recvmsg)
        return !(call->arguments[call->number == SYS_recvfrom ? 3 : 2] & MSG_TRUNC);
    return call->number != SYS_recvmmsg;
}

struct error *call_buffers_find(struct call_buffers *buffers, const struct system_call *call,
                                const struct call_row *row, const struct process_files *files)
{
    struct buffer_search search = {buffers, call, files,
                                   result_tells_size(call) ? FILL_BY_RESULT : FILL_ANY};
    buffers->all.count = 0;
    buffers->unit = 1;
    for (size_t i = 0; i < CALL_OUTPUTS && row->outputs[i].shape; i++)
        TRY(add_output(&search, &row->outputs[i]));
    return NULL;
}

void call_buffers_free(struct call_buffers *buffers)
{
    vec_free(&buffers->all);
    vec_free(&buffers->first);
}

u64 call_buffers_total(const struct call_buffers *buffers, i64 result)
{
    return result < 0 ? 0 : (u64)result * buffers->unit;
}

u64 call_buffer_written(const struct call_buffer *buffer, u64 *left)
{
    if (buffer->fill != FILL_BY_RESULT)
        return buffer->fill == FILL_ANY ? buffer->capacity : 0;
    u64 size = MIN(*left, buffer->capacity);
    *left -= size;
    return size;
}

/* Scratch */

u64 call_buffers_lay_out(struct call_buffers *buffers)
{
    enum { SECTOR = 512 };
    u64 size = 0;
    vec_for_each (buffer, &buffers->all) {
        u64 alignment = buffer->capacity >= SECTOR ? PAGE : 16; /* O_DIRECT minds it */
        buffer->scratch_at = align_up(size, alignment) + buffer->address % alignment;
        size = buffer->scratch_at + buffer->capacity;
    }
    return size;
}

bool call_buffers_are_writable(const struct call_buffers *buffers, pid_t tid, bool to_end)
{
    vec_for_each (buffer, &buffers->all) {
        u64 last = buffer->address + buffer->capacity - 1;
        if (buffer->fill != FILL_NONE &&
            (!page_is_writable(tid, buffer->address) ||
             (to_end && (last ^ buffer->address) >= PAGE && !page_is_writable(tid, last))))
            return false;
    }
    return true;
}

bool call_buffers_divert(struct call_buffers *buffers, pid_t tid, u8 *scratch, u64 address,
                         struct system_call *call)
{
    struct system_call diverted = *call;
    vec_for_each (buffer, &buffers->all) {
        u64 there = address + buffer->scratch_at;
        if (buffer->fill != FILL_BY_RESULT &&
            tracee_read_some(tid, buffer->address, scratch + buffer->scratch_at,
                             buffer->capacity) != buffer->capacity)
            return false;
        if (buffer->argument)
            diverted.arguments[buffer->argument - 1] = there;
        else
            memcpy(scratch + buffers->all.items[buffer->parent].scratch_at + buffer->at, &there,
                   sizeof there);
    }
    buffers->first.count = 0;
    vec_for_each (buffer, &buffers->all) {
        buffer->first_at = buffers->first.count;
        if (buffer->fill == FILL_ANY &&
            error_discard(
                vec_append(&buffers->first, scratch + buffer->scratch_at, buffer->capacity)))
            return false;
    }
    *call = diverted;
    return true;
}

/* What the kernel left alone may have been changed by another thread since. */
static bool return_changes(pid_t tid, u64 address, u8 *first, const u8 *now, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        u8 merged[PAGE];
        part = MIN(size - done, sizeof merged);
        if (memcmp(first + done, now + done, part) == 0)
            continue;
        if (tracee_read_some(tid, address + done, merged, part) != part)
            return false;
        for (size_t i = 0; i < part; i++) {
            size_t word = align_down(done + i, sizeof(u16));
            if (memcmp(first + word, now + word, MIN(sizeof(u16), size - word)) != 0)
                merged[i] = now[done + i];
        }
        memcpy(first + done, now + done, part);
        if (!pages_write_as(tid, address + done, merged, part))
            return false;
    }
    return true;
}

bool call_buffers_return(struct call_buffers *buffers, pid_t tid, const u8 *scratch, i64 result)
{
    u64 left = call_buffers_total(buffers, result);
    bool is_whole = true;
    vec_for_each (buffer, &buffers->all) {
        const u8 *now = scratch + buffer->scratch_at;
        u64 size = call_buffer_written(buffer, &left);
        if (buffer->fill == FILL_ANY)
            is_whole &= return_changes(tid, buffer->address,
                                       buffers->first.items + buffer->first_at, now, size);
        else if (size)
            is_whole &= pages_write_as(tid, buffer->address, now, size);
    }
    return is_whole;
}
