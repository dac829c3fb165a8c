/* Takes a runtime's own frames out of a stack, so that their time is that of the program's
 * function above them. */
#pragma once

#include "space/stack.h"

/* `kinds` is a cache by place, and starts empty. A stack with no function of the program stays. */
MUST_CHECK struct error *own_frames_hide(struct stack_walker *walker, u8_vec *kinds);
