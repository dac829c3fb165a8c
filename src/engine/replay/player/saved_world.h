/* A replay as it was at one moment, but for the content of objects. Each of its address spaces is a
 * stopped fork. All zeros is the start of the journal. */
#pragma once

#include "engine/replay/player/world.h"

struct saved_thread {
    struct replayed_thread facts;
    u8_vec vectors;
};

struct saved_space {
    u64 number, program, vdso;
    struct tracee process;
    fork_advice advice;
    VEC(struct saved_thread) threads;
};

struct saved_world {
    VEC(struct saved_space) spaces;
    u64 space, thread; /* that items are about, or 0 */
    struct journal_place place;
    struct replay_summary summary;
    u8_vec calls; /* that are still to be made */
};

/* Not for a replay that is traced. Free it after a failure too. */
MUST_CHECK struct error *saved_world_take(struct saved_world *saved, struct replayer *replayer);
/* It can be restored again. */
MUST_CHECK struct error *saved_world_restore(struct saved_world *saved, struct replayer *replayer);
/* From the space with that number. What cannot be read stays as it is, and shared memory is read
 * as it is now. */
void saved_world_read(const struct saved_world *saved, u64 space, u64 address, void *buffer,
                      size_t size);
void saved_world_free(struct saved_world *saved);
