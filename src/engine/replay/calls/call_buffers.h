/* The memory that one system call may write to, by its row. While a call sleeps and other threads
 * run, the kernel is given scratch memory instead, which is copied when the thread's turn comes.
 * All zeros is none. */
#pragma once

#include "engine/replay/calls/call_row.h"
#include "kernel/process_files.h"

enum buffer_fill {
    FILL_ANY,       /* any of it, whatever the result */
    FILL_BY_RESULT, /* from its start; the next such buffer takes the rest */
    FILL_NONE,      /* it only holds pointers to others */
};

struct call_buffer {
    u64 address, capacity;
    enum buffer_fill fill;
    u8 argument;     /* that points to it, from 1; or else */
    u32 parent, at;  /* the earlier buffer that does, and where */
    u64 scratch_at;  /* once it is diverted */
    size_t first_at; /* in `first` */
};

struct call_buffers {
    VEC(struct call_buffer) all;
    u64 unit;     /* bytes for each 1 of the result */
    u8_vec first; /* what scratch held when the call began, but for buffers filled by the result */
};

MUST_CHECK struct error *call_buffers_find(struct call_buffers *buffers,
                                           const struct system_call *call,
                                           const struct call_row *row,
                                           const struct process_files *files);
MUST_CHECK struct error *call_buffers_add(struct call_buffers *buffers, u64 address, u64 size);
void call_buffers_free(struct call_buffers *buffers);

/* How much of each buffer in turn the call may have written. Start `left` with this. */
u64 call_buffers_total(const struct call_buffers *buffers, i64 result);
u64 call_buffer_written(const struct call_buffer *buffer, u64 *left);

/* By the first byte of each, and with `to_end` by the last too. */
bool call_buffers_are_writable(const struct call_buffers *buffers, pid_t tid, bool to_end);
/* Lays them out, and says how much scratch they need. */
u64 call_buffers_lay_out(struct call_buffers *buffers);
/* Points the call to scratch, which starts a page, lies at `address` for the thread, and at
 * `scratch` here. False, with no change to the call, if they cannot be read. */
bool call_buffers_divert(struct call_buffers *buffers, pid_t tid, u8 *scratch, u64 address,
                         struct system_call *call);
/* Copies what the kernel wrote to where it belongs. False if that is no longer there. */
bool call_buffers_return(struct call_buffers *buffers, pid_t tid, const u8 *scratch, i64 result);
