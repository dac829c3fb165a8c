/* One load, move or unload: what the public calls and batches make, and the outputs take. */
#pragma once

#include "common.h"

/* Batches store these numbers. */
enum change_kind { CHANGE_LOAD = 1, CHANGE_MOVE = 2, CHANGE_UNLOAD = 3 };

struct change {
    enum change_kind kind;
    uint64_t old_address, old_size;        /* what a move or an unload empties */
    struct perfloom_jit_function function; /* with both addresses filled in */

    /* Set by plj_change_check(). */
    uint32_t eh_frame_size, fde_count; /* of the unwind data as it will be written */
    bool has_room_for_perf;
    uint32_t records_size;
};
