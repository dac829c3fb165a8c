/* The context of each path of frames, found once. */
#pragma once

#include "pgo/model/path_trie.h"
#include "pgo/model/sample_profile.h"

/* Set the first two fields. */
struct context_index {
    struct sample_profile *profile;
    const struct path_trie *paths;
    context_vec nodes;
};

/* The root for the empty path; NULL when memory runs out. */
MUST_CHECK struct context_node *context_index_node(struct context_index *index, u32 path);
void context_index_free(struct context_index *index);
