#include "report/folded.h"

#include "base/escape.h"

/* The profile's tree by names, in which addresses of the same function are one. */
struct name_tree {
    struct map paths; /* (parent or PROFILE_NONE, text) to samples */
    u32_vec path_by_node;
};

static void name_tree_free(struct name_tree *tree)
{
    map_free(&tree->paths);
    vec_free(&tree->path_by_node);
}

static struct error *descend(struct name_tree *tree, u32 text, u32 *path)
{
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&tree->paths, *path, text));
    *path = (u32)(entry - tree->paths.entries.items);
    return NULL;
}

static struct error *add_node(struct name_tree *tree, const struct profile *profile,
                              const struct profile_node *node, u32 *path)
{
    if (node->site == PROFILE_NONE)
        return descend(tree, profile->roots.items[node->root].comm, path);
    *path = tree->path_by_node.items[node->parent];
    for (u32 i = 0; i < profile->sites.items[node->site].frame_count; i++) {
        const struct profile_function *function =
            &profile->functions.items[profile_site_frames(profile, node->site)[i].function];
        TRY(descend(tree, function->is_named ? function->name : function->module, path));
    }
    tree->paths.entries.items[*path].value += node->self.samples;
    return NULL;
}

struct error *folded_write(const struct profile *profile, u32 event, struct output *output)
{
    SCOPED(name_tree_free) struct name_tree tree = {0};
    vec_for_each (node, &profile->nodes) {
        u32 path = PROFILE_NONE;
        if (profile->roots.items[node->root].event == event)
            TRY(add_node(&tree, profile, node, &path));
        TRY(vec_push(&tree.path_by_node, path));
    }
    AUTO_VEC u32_vec texts = {0};
    vec_for_each (leaf, &tree.paths.entries) {
        if (!leaf->value)
            continue;
        for (u64 path = (u64)(leaf - tree.paths.entries.items); path != PROFILE_NONE;
             path = tree.paths.entries.items[path].key1)
            TRY(vec_push(&texts, (u32)tree.paths.entries.items[path].key2));
        while (texts.count) {
            output_escaped(output, profile_text(profile, texts.items[--texts.count]), ";");
            output_char(output, texts.count ? ';' : ' ');
        }
        output_decimal(output, leaf->value, 0);
        output_char(output, '\n');
    }
    return NULL;
}
