/* The kinds of near branch. */
#pragma once

enum branch_kind {
    BRANCH_CONDITIONAL,
    BRANCH_JUMP,
    BRANCH_CALL,
    BRANCH_INDIRECT_JUMP,
    BRANCH_INDIRECT_CALL,
    BRANCH_RETURN,
    BRANCH_NONE,
    /* Only edges are of these kinds. */
    BRANCH_SYSTEM_CALL,
    BRANCH_TARGET, /* stands for the way from the indirect edge `distance` to `start` */
};
