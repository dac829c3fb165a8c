/* Where a call that writes to a descriptor has put its data, and where that came from. */
#pragma once

#include <sys/stat.h>

#include "engine/replay/recorded/state.h"

enum { DESCRIPTOR_LINK_SIZE = 64 };

/* Fills in the descriptor's path in /proc, and what it leads to. */
bool transfer_look_at(pid_t tid, int descriptor, char link[DESCRIPTOR_LINK_SIZE],
                      struct stat *status);
bool transfer_is_to_null(const struct stat *status);
/* The argument that is the descriptor which it changes, from 1; or 0. */
unsigned transfer_written_argument(const struct system_call *call);
/* 0 for a call that opens nothing. */
u64 transfer_open_flags(const struct recorded_thread *thread, const struct system_call *call);

/* The offset that it ended at: by the word that `pointer` points to, or else the descriptor's. */
u64 transfer_end(const struct recorded_thread *thread, int descriptor, u64 pointer);
/* By offsets in the file of the call's `target`. */
struct memory_range transfer_written_range(const struct recorded_thread *thread,
                                           const struct system_call *call);
/* Calls `visit` for the first `size` bytes that an array of iovecs names. */
MUST_CHECK struct error *transfer_visit_vector(struct recorded_thread *thread, u64 array, u64 size,
                                               struct error *(*visit)(struct recorded_thread *,
                                                                      struct memory_range));
