/* Tarjan's algorithm finds the cycles of the call graph, callees first. Within a cycle a maximum
 * spanning tree gives the order. Ties go by name, as they do in LLVM. */
#include "pgo/generate/call_order.h"

#include "pgo/model/path_trie.h"

#define FINISHED UINT32_MAX

struct order_edge {
    u32 caller, callee; /* vertices */
    u64 weight;
    u32 rank; /* for a stable sort */
    bool is_in_tree;
};

/* Vertices are numbered in the order of their names. */
struct vertex {
    u32 name;
    u32 first_edge, end_edge, next_edge;
    u32 number, lowest; /* Tarjan's; 0 before the visit */
    u32 component, group;
    u32 waits_for; /* how many of its callers in the spanning tree are not placed yet */
    bool is_placed;
};

struct graph {
    VEC(struct vertex) vertices;
    VEC(struct order_edge) edges; /* by caller and callee */
    u32_vec path, unfinished, members;
    VEC(struct order_edge *) inner_edges;
    u32 visit_count, component_count;
    bool sorts_cycles;
    u32_vec *order; /* callees first, until it is reversed */
};

static void graph_free(struct graph *graph)
{
    vec_free(&graph->vertices);
    vec_free(&graph->edges);
    vec_free(&graph->path);
    vec_free(&graph->unfinished);
    vec_free(&graph->members);
    vec_free(&graph->inner_edges);
}

static struct error *add_vertices(struct graph *graph, struct name_table *names,
                                  const context_vec *contexts, u32_vec *vertex_by_name)
{
    AUTO_VEC u32_vec used = {0};
    TRY(vec_extend_to(vertex_by_name, names->texts.strings.count));
    vec_for_each (context, contexts)
        if (!vertex_by_name->items[(*context)->name]++)
            TRY(vec_push(&used, (*context)->name));
    vec_sort_with(&used, name_compare_ids, names);
    vec_for_each (name, &used) {
        u32 vertex = vertex_by_name->items[*name] = (u32)graph->vertices.count;
        TRY(vec_push(&graph->vertices, (struct vertex){.name = *name, .group = vertex}));
    }
    return NULL;
}

static int compare_ends(const void *a, const void *b)
{
    const struct order_edge *left = a, *right = b;
    return left->caller != right->caller ? COMPARE(left->caller, right->caller)
                                         : COMPARE(left->callee, right->callee);
}

static struct error *add_edges(struct graph *graph, const context_vec *contexts,
                               const u32_vec *vertex_by_name, u64 cold_count)
{
    SCOPED(map_free) struct map weights = {0};
    vec_for_each (context, contexts) {
        const struct context_node *callee = *context, *caller = callee->parent;
        if (caller->parent)
            TRY(map_add(&weights, vertex_by_name->items[caller->name],
                        vertex_by_name->items[callee->name],
                        caller->samples && callee->samples ? context_call_weight(callee) : 0));
    }
    vec_for_each (call, &weights.entries)
        if (call->value > cold_count || !cold_count)
            TRY(vec_push(&graph->edges, (struct order_edge){(u32)call->key1, (u32)call->key2,
                                                            .weight = call->value}));
    vec_sort(&graph->edges, compare_ends);
    for (u32 i = 0; i < graph->edges.count; i++) {
        struct vertex *caller = &graph->vertices.items[graph->edges.items[i].caller];
        if (!caller->end_edge)
            caller->first_edge = caller->next_edge = i;
        caller->end_edge = i + 1;
    }
    return NULL;
}

#define for_each_call(edge, graph, vertex)                                                         \
    for (struct order_edge *edge =                                                                 \
             &(graph)->edges.items[(graph)->vertices.items[vertex].first_edge];                    \
         edge < &(graph)->edges.items[(graph)->vertices.items[vertex].end_edge]; edge++)

static u32 group_of(struct vertex *vertices, u32 vertex)
{
    while (vertices[vertex].group != vertex)
        vertex = vertices[vertex].group = vertices[vertices[vertex].group].group;
    return vertex;
}

static int compare_weights(const void *a, const void *b)
{
    const struct order_edge *left = *(struct order_edge *const *)a,
                            *right = *(struct order_edge *const *)b;
    return left->weight != right->weight ? COMPARE(right->weight, left->weight)
                                         : COMPARE(left->rank, right->rank);
}

static struct error *span_component(struct graph *graph)
{
    struct vertex *vertices = graph->vertices.items;
    graph->inner_edges.count = 0;
    vec_for_each (member, &graph->members) {
        for_each_call (edge, graph, *member) {
            edge->rank = (u32)graph->inner_edges.count;
            if (vertices[edge->callee].component == vertices[*member].component)
                TRY(vec_push(&graph->inner_edges, edge));
        }
    }
    vec_sort(&graph->inner_edges, compare_weights);
    vec_for_each (edge, &graph->inner_edges) {
        u32 caller = group_of(vertices, (*edge)->caller),
            callee = group_of(vertices, (*edge)->callee);
        (*edge)->is_in_tree = caller != callee;
        vertices[(*edge)->callee].waits_for += caller != callee;
        vertices[callee].group = caller;
    }
    return NULL;
}

/* Reorders the members in place: the vector doubles as the queue of a breadth-first walk. */
static struct error *sort_component(struct graph *graph)
{
    TRY(span_component(graph));
    struct vertex *vertices = graph->vertices.items;
    u32 *queue = graph->members.items;
    size_t count = 0;
    vec_for_each (edge, &graph->inner_edges) {
        struct vertex *caller = &vertices[(*edge)->caller];
        if (!caller->is_placed && !caller->waits_for) {
            caller->is_placed = true;
            queue[count++] = (*edge)->caller;
        }
    }
    for (size_t next = 0; next < count; next++)
        for_each_call (edge, graph, queue[next])
            if (edge->is_in_tree && !--vertices[edge->callee].waits_for)
                queue[count++] = edge->callee;
    labels_reverse(queue, count);
    return NULL;
}

static struct error *finish_component(struct graph *graph, u32 root)
{
    graph->members.count = 0;
    graph->component_count++;
    for (u32 member = FINISHED; member != root;) {
        member = graph->unfinished.items[--graph->unfinished.count];
        graph->vertices.items[member].number = FINISHED;
        graph->vertices.items[member].component = graph->component_count;
        TRY(vec_push(&graph->members, member));
    }
    if (graph->sorts_cycles && graph->members.count > 1)
        TRY(sort_component(graph));
    vec_for_each (member, &graph->members)
        TRY(vec_push(graph->order, graph->vertices.items[*member].name));
    return NULL;
}

static struct error *enter(struct graph *graph, u32 vertex)
{
    graph->vertices.items[vertex].number = ++graph->visit_count;
    graph->vertices.items[vertex].lowest = graph->visit_count;
    TRY(vec_push(&graph->unfinished, vertex));
    return vec_push(&graph->path, vertex);
}

static struct error *search_from(struct graph *graph, u32 start)
{
    struct vertex *vertices = graph->vertices.items;
    TRY(enter(graph, start));
    while (graph->path.count) {
        u32 index = *vec_last(&graph->path);
        struct vertex *vertex = &vertices[index];
        if (vertex->next_edge < vertex->end_edge) {
            u32 callee = graph->edges.items[vertex->next_edge++].callee;
            if (vertices[callee].number)
                vertex->lowest = MIN(vertex->lowest, vertices[callee].number);
            else
                TRY(enter(graph, callee));
            continue;
        }
        if (--graph->path.count) {
            struct vertex *caller = &vertices[*vec_last(&graph->path)];
            caller->lowest = MIN(caller->lowest, vertex->lowest);
        }
        if (vertex->lowest == vertex->number)
            TRY(finish_component(graph, index));
    }
    return NULL;
}

struct error *call_order(const struct sample_profile *profile, const context_vec *contexts,
                         u64 cold_count, bool sorts_cycles, u32_vec *order)
{
    SCOPED(graph_free) struct graph graph = {.sorts_cycles = sorts_cycles, .order = order};
    AUTO_VEC u32_vec vertex_by_name = {0};
    TRY(add_vertices(&graph, profile->names, contexts, &vertex_by_name));
    TRY(add_edges(&graph, contexts, &vertex_by_name, cold_count));
    for (u32 vertex = 0; vertex < graph.vertices.count; vertex++)
        if (!graph.vertices.items[vertex].number)
            TRY(search_from(&graph, vertex));
    labels_reverse(order->items, order->count);
    return NULL;
}
