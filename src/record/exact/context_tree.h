/* Follows the calls and returns of each thread, and counts its edges by calling context. A call
 * from a site that is already in the context goes back to that context, so recursion adds none. */
#pragma once

#include "record/exact/count_sums.h"

/* Set the first two fields and zero the rest. */
struct context_tree {
    struct code_regions *regions;
    struct count_sums *sums;
    struct map children; /* the context of a call, by its caller's context and its site */
    struct map stacks;   /* by tid */
    struct known_edge *known;
    bool is_full; /* so that some calls have no callers */
};

MUST_CHECK struct error *context_tree_follow_thread(struct context_tree *tree,
                                                    const struct trace_thread_event *event);
/* The whole edges of the path. */
MUST_CHECK struct error *context_tree_add_path(struct context_tree *tree,
                                               const struct process_image *image, pid_t tid,
                                               const struct path *path);
/* `target` is where it led, or 0. */
MUST_CHECK struct error *context_tree_add_edge(struct context_tree *tree,
                                               const struct process_image *image, pid_t tid,
                                               const struct edge *edge, u64 target);
/* A signal handler has no callers. */
MUST_CHECK struct error *context_tree_enter_handler(struct context_tree *tree, pid_t tid);
void context_tree_leave_handler(struct context_tree *tree, pid_t tid);
void context_tree_free(struct context_tree *tree);
