#include "pgo/generate/tail_calls.h"

/* A search counts chains only up to SEVERAL. `searched` holds that count, or for exactly one chain
 * its position in `chains` plus FIRST_CHAIN; there the jumps follow their number. */
enum { SEVERAL = 2, FIRST_CHAIN = 3, MAX_CHAIN_LENGTH = 256 };

static bool jumps_out_of(const struct profiled_binary *binary, code_offset jump, u32 function)
{
    const struct function_range *target =
        function_range_at(&binary->functions, direct_target(&binary->code, jump, &(bool){0}));
    return target && target->function != function;
}

static struct error *add_edge(struct tail_calls *graph, code_offset site, code_offset target)
{
    const struct profiled_binary *binary = graph->binary;
    enum instruction_flow flow = instruction_flow(&binary->code, site);
    const struct function_range *from = function_range_at(&binary->functions, site);
    const struct function_range *to = function_range_at(&binary->functions, target);
    if (!from || !to)
        return NULL;
    if (flow == FLOW_CALL)
        return vec_push(&graph->calls, (struct call_edge){site, site, to->function});
    if (from == to || (flow != FLOW_INDIRECT_JUMP &&
                       (flow != FLOW_JUMP || !jumps_out_of(binary, site, from->function))))
        return NULL;
    graph->is_jumped_to.items[to->function] = true;
    return vec_push(&graph->jumps, (struct call_edge){from->function, site, to->function});
}

static int compare_edges(const void *a, const void *b)
{
    const struct call_edge *left = a, *right = b;
    if (left->from != right->from)
        return COMPARE(left->from, right->from);
    return left->site != right->site ? COMPARE(left->site, right->site)
                                     : COMPARE(left->to, right->to);
}

static void sort_unique(call_edge_vec *edges)
{
    vec_sort(edges, compare_edges);
    size_t kept = 0;
    vec_for_each (edge, edges)
        if (!kept || compare_edges(&edges->items[kept - 1], edge) != 0)
            edges->items[kept++] = *edge;
    edges->count = kept;
}

struct error *tail_calls_build(struct tail_calls *graph, const struct profiled_binary *binary,
                               const struct counters *counters)
{
    graph->binary = binary;
    TRY(vec_extend_to(&graph->is_jumped_to, binary->functions.functions.count));
    TRY(vec_extend_to(&graph->is_visited, binary->functions.functions.count));
    SCOPED(map_free) struct map branches = {0};
    vec_for_each (counter, &counters->all)
        if (counter->is_branch)
            TRY_ALLOC(map_get(&branches, counter->from, counter->to));
    vec_for_each (branch, &branches.entries)
        TRY(add_edge(graph, (code_offset)branch->key1, (code_offset)branch->key2));
    sort_unique(&graph->calls);
    sort_unique(&graph->jumps);
    return NULL;
}

void tail_calls_free(struct tail_calls *graph)
{
    vec_free(&graph->calls);
    vec_free(&graph->jumps);
    vec_free(&graph->is_jumped_to);
    vec_free(&graph->is_visited);
    map_free(&graph->searched);
    vec_free(&graph->chains);
}

#define for_each_edge(edge, edges, source)                                                         \
    for (const struct call_edge *edge = vec_floor(edges, from, source);                            \
         edge && edge->from == (source); edge = edge == (edges)->items ? NULL : edge - 1)

struct chain_search {
    struct tail_calls *graph;
    u32 goal;
    u32_vec *chain;
};

static struct error *recall(struct chain_search *search, u64 result, unsigned *found)
{
    if (result < FIRST_CHAIN) {
        *found += (unsigned)result;
        return NULL;
    }
    const u32 *chain = &search->graph->chains.items[result - FIRST_CHAIN];
    ++*found;
    return vec_append(search->chain, chain + 1, chain[0]);
}

static struct error *remember(struct chain_search *search, u32 function, unsigned count,
                              size_t start)
{
    struct tail_calls *graph = search->graph;
    if (count != 1)
        return map_set(&graph->searched, function, search->goal, MIN(count, SEVERAL));
    TRY(map_set(&graph->searched, function, search->goal, graph->chains.count + FIRST_CHAIN));
    TRY(vec_push(&graph->chains, (u32)(search->chain->count - start)));
    return vec_append(&graph->chains, search->chain->items + start, search->chain->count - start);
}

/* Adds to `found` the chains from `function` to the goal. If there is one, it is appended. */
static struct error *count_chains(struct chain_search *search, u32 function, i64 depth,
                                  unsigned *found)
{
    struct tail_calls *graph = search->graph;
    *found += function == search->goal;
    if (function == search->goal || graph->is_visited.items[function])
        return NULL;
    const struct map_entry *known = map_find(&graph->searched, function, search->goal);
    if (known)
        return recall(search, known->value, found);
    if (depth == graph->binary->settings->max_search_depth || depth == MAX_CHAIN_LENGTH)
        return NULL;

    size_t start = search->chain->count;
    unsigned count = 0;
    graph->is_visited.items[function] = true;
    for_each_edge (jump, &graph->jumps, function) {
        unsigned count_before = count;
        TRY(vec_push(search->chain, jump->site));
        TRY(count_chains(search, jump->to, depth + 1, &count));
        search->chain->count -= count == count_before;
        if (count >= SEVERAL)
            break;
    }
    graph->is_visited.items[function] = false;
    search->chain->count = count == 1 ? search->chain->count : start;
    *found += count;
    return remember(search, function, count, start);
}

struct error *tail_calls_between(struct tail_calls *graph, code_offset call, code_offset inner,
                                 u32_vec *jumps)
{
    const struct function_range *range =
        graph->jumps.count ? function_range_at(&graph->binary->functions, inner) : NULL;
    if (!range || !graph->is_jumped_to.items[range->function])
        return NULL;
    for_each_edge (edge, &graph->calls, call)
        if (edge->to == range->function)
            return NULL;
    struct chain_search search = {graph, range->function, jumps};
    size_t start = jumps->count;
    unsigned found = 0;
    for_each_edge (edge, &graph->calls, call)
        if (found < SEVERAL)
            TRY(count_chains(&search, edge->to, 0, &found));
    jumps->count = found == 1 ? jumps->count : start;
    return NULL;
}
