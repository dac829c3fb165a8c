#include "pgo/generate/code_sizes.h"

enum { ROOT = 0 };

/* Moves `node` to one of its children. */
static struct error *descend(struct code_sizes *sizes, u32 *node, u64 key)
{
    struct map_entry *child;
    TRY_ALLOC(child = map_get(&sizes->children, *node, key));
    if (!child->value) {
        child->value = sizes->nodes.count;
        TRY(vec_push(&sizes->nodes, (struct size_node){.key = key}));
        u32 *first = &sizes->nodes.items[*node].first_child;
        if (!*first || key < sizes->nodes.items[*first].key)
            *first = (u32)child->value;
    }
    *node = (u32)child->value;
    return NULL;
}

/* A function that several binaries have is measured in the first. */
static void add_size(struct code_sizes *sizes, u32 index, u32 size)
{
    struct size_node *node = &sizes->nodes.items[index];
    if (!node->has_size)
        node->binary = sizes->binary_count;
    node->has_size = true;
    node->size += node->binary == sizes->binary_count ? size : 0;
}

static struct error *add_location(struct code_sizes *sizes, const struct profiled_binary *binary,
                                  u32 location, u32 size)
{
    const struct location_map *locations = &binary->locations;
    u32 node = ROOT;
    for (; location != EMPTY_PATH; location = path_parent(&locations->stacks, location)) {
        place call = location_raw_place(locations, location);
        if (binary->probe_file)
            call = place_at(discriminator_probe_index(place_discriminator(call)), 0);
        TRY(descend(sizes, &node,
                    context_key(binary->names, node == ROOT ? 0 : call,
                                location_function(locations, location))));
    }
    add_size(sizes, node, size);
    return NULL;
}

static struct error *add_instructions(struct code_sizes *sizes, struct profiled_binary *binary)
{
    AUTO_VEC u32_vec by_location = {0};
    vec_for_each (range, &binary->functions.ranges) {
        if (!binary->functions.functions.items[range->function].is_sampled)
            continue;
        for_each_instruction (offset, &binary->code, range) {
            u32 location;
            TRY(location_at(&binary->locations, offset, &location));
            TRY(vec_extend_to(&by_location, location + 1));
            by_location.items[location] += instruction_length(&binary->code, offset);
        }
    }
    for (u32 location = EMPTY_PATH + 1; location < by_location.count; location++)
        if (by_location.items[location])
            TRY(add_location(sizes, binary, location, by_location.items[location]));
    return NULL;
}

/* An inlined function that was optimized away has left only its probes, and costs nothing. */
static struct error *add_probe_node(struct code_sizes *sizes, const struct profiled_binary *binary,
                                    u32 index)
{
    u32 node = ROOT;
    for (u32 call_index = 0; index != NO_PROBE_NODE;) {
        const struct probe_node *level = &binary->probes.nodes.items[index];
        TRY(descend(sizes, &node,
                    context_key(binary->names, place_at(call_index, 0), level->name)));
        call_index = level->call_index;
        index = level->parent;
    }
    add_size(sizes, node, 0);
    return NULL;
}

/* Of several trees with one name, only the last counts. */
static struct error *add_probes(struct code_sizes *sizes, const struct profiled_binary *binary)
{
    const struct probe_node *nodes = binary->probes.nodes.items;
    SCOPED(map_free) struct map last_tree = {0};
    for (u32 i = 0; i < binary->probes.nodes.count; i++)
        if (nodes[i].parent == NO_PROBE_NODE)
            TRY(map_set(&last_tree, nodes[i].name, 0, i));
    vec_for_each (function, &binary->functions.functions) {
        const struct map_entry *tree = map_find(&last_tree, function->name, 0);
        if (!tree || !function->is_sampled)
            continue;
        for (u32 i = (u32)tree->value; i < binary->probes.nodes.count &&
                                       (i == tree->value || nodes[i].parent != NO_PROBE_NODE);
             i++)
            if (nodes[i].probe_count)
                TRY(add_probe_node(sizes, binary, i));
    }
    return NULL;
}

struct error *code_sizes_add(struct code_sizes *sizes, struct profiled_binary *binary)
{
    TRY(vec_extend_to(&sizes->nodes, 1));
    sizes->binary_count++;
    TRY(add_instructions(sizes, binary));
    return add_probes(sizes, binary);
}

void code_sizes_free(struct code_sizes *sizes)
{
    vec_free(&sizes->nodes);
    map_free(&sizes->children);
}

u32 code_size_of(const struct code_sizes *sizes, const struct name_table *names,
                 const struct context_node *context)
{
    const struct size_node *nodes = sizes->nodes.items, *best = NULL;
    u32 node = ROOT;
    for (place call = 0; context->parent; call = context->call, context = context->parent) {
        const struct map_entry *child =
            map_find(&sizes->children, node, context_key(names, call, context->name));
        if (!child)
            break;
        node = (u32)child->value;
        best = nodes[node].has_size ? &nodes[node] : best;
    }
    while (!best && (node = nodes[node].first_child))
        best = nodes[node].has_size ? &nodes[node] : NULL;
    return best ? best->size : 0;
}
