#include "pgo/generate/context_index.h"

struct context_node *context_index_node(struct context_index *index, u32 path)
{
    if (path == EMPTY_PATH)
        return &index->profile->root;
    if (error_discard(vec_extend_to(&index->nodes, (size_t)path + 1)))
        return NULL;
    if (index->nodes.items[path])
        return index->nodes.items[path];
    const struct name_table *names = index->profile->names;
    u32 callers = path_parent(index->paths, path);
    struct context_node *parent = context_index_node(index, callers);
    place call = callers == EMPTY_PATH ? 0 : frame_place(names, path_last(index->paths, callers));
    if (parent)
        index->nodes.items[path] = context_child(index->profile, parent, call,
                                                 frame_name(names, path_last(index->paths, path)));
    return index->nodes.items[path];
}

void context_index_free(struct context_index *index)
{
    vec_free(&index->nodes);
}
