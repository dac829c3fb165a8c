/* Call-chain clustering: from the hottest function down, a function's cluster is appended to that
 * of its most frequent caller. Clusters then go by the instructions that they ran for each byte. */
#include "pgo/files/link_order.h"

#define NO_FUNCTION UINT32_MAX
/* Beyond a huge page's half nothing is near; and a caller may not dilute a cluster too much. */
enum { LARGEST_CLUSTER = 1 << 20, MOST_DILUTION = 8 };

struct ordered_function {
    u32 caller, next; /* NO_FUNCTION if none */
    u64 calls;        /* by that caller */
    double heat;
    /* A cluster is known by its first function, which `leader` leads to. */
    u32 leader, last;
    double cluster_heat, cluster_size;
};

struct link_order {
    const struct symbol_functions *symbols;
    VEC(struct ordered_function) functions; /* as the symbols are */
    u32_vec ran;
    struct interner written; /* static functions can share a name, which a file may have once */
};

static void link_order_free(struct link_order *order)
{
    vec_free(&order->functions);
    vec_free(&order->ran);
    interner_free(&order->written);
}

/* The cold part of a function stays where the compiler sent it. */
static u32 function_index(const struct link_order *order, code_offset offset)
{
    const struct symbol_function *function = symbol_function_at(order->symbols, offset);
    return !function || function->is_stub || strstr(function->name, ".cold")
               ? NO_FUNCTION
               : (u32)(function - order->symbols->all.items);
}

static struct error *measure(struct link_order *order, const struct counters *counters)
{
    SCOPED(map_free) struct map calls = {0};
    vec_for_each (counter, &counters->all) {
        u32 from = function_index(order, counter->from), to = function_index(order, counter->to);
        if (to == NO_FUNCTION)
            continue;
        u32 bytes = counter->is_branch ? 1 : counter->to - counter->from + 1;
        order->functions.items[to].heat += (double)counter->count * bytes;
        if (counter->is_branch && from != NO_FUNCTION && from != to &&
            counter->to == order->symbols->all.items[to].start)
            TRY(map_add(&calls, from, to, counter->count));
    }
    vec_for_each (call, &calls.entries) {
        struct ordered_function *callee = &order->functions.items[call->key2];
        if (call->value > callee->calls) {
            callee->calls = call->value;
            callee->caller = (u32)call->key1;
        }
    }
    for (u32 i = 0; i < order->functions.count; i++) {
        order->functions.items[i].cluster_heat = order->functions.items[i].heat;
        if (order->functions.items[i].heat > 0)
            TRY(vec_push(&order->ran, i));
    }
    return NULL;
}

static double density(const struct ordered_function *leader)
{
    return leader->cluster_heat / leader->cluster_size;
}

static int compare_densities(const void *a, const void *b, void *all)
{
    const struct ordered_function *functions = all;
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    int by_density = COMPARE(density(&functions[right]), density(&functions[left]));
    return by_density ? by_density : COMPARE(left, right);
}

static u32 leader_of(struct ordered_function *functions, u32 index)
{
    while (functions[index].leader != index)
        index = functions[index].leader = functions[functions[index].leader].leader;
    return index;
}

static void join_caller(struct ordered_function *functions, u32 index)
{
    struct ordered_function *own = &functions[index];
    if (own->caller == NO_FUNCTION || functions[own->caller].heat == 0)
        return;
    u32 leader = leader_of(functions, own->caller);
    struct ordered_function *other = &functions[leader];
    double heat = own->cluster_heat + other->cluster_heat;
    double size = own->cluster_size + other->cluster_size;
    if (leader == index || size > LARGEST_CLUSTER ||
        heat / size * MOST_DILUTION < MAX(density(own), density(other)))
        return;
    functions[other->last].next = index;
    other->last = own->last;
    other->cluster_heat = heat;
    other->cluster_size = size;
    own->leader = leader;
}

/* With -ffunction-sections a function's section is named after one of its symbols. */
static struct error *write_function(struct link_order *order, u32 index, enum linker linker,
                                    struct output *output)
{
    static const char *const prefixes[] = {".text.", ".text.hot.", ".text.startup."};
    const struct symbol_function *symbols = order->symbols->all.items;
    for (u32 alias = index + 1; alias-- > 0 && symbols[alias].start == symbols[index].start;) {
        const char *name = symbols[alias].name;
        u32 id, known_count = (u32)order->written.strings.count;
        TRY(interner_add_text(&order->written, name, &id));
        if (id < known_count || strpbrk(name, "\n\r \"\\")) /* no linker's file can hold those */
            continue;
        if (linker == LINKER_LLD) {
            output_printf(output, "%s\n", name);
            break;
        }
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            output_printf(output, linker == LINKER_GOLD ? "%s%s\n" : "%s%s ", prefixes[i], name);
    }
    return NULL;
}

struct error *link_order_write(const struct counters *counters,
                               const struct profiled_binary *binary, enum linker linker,
                               struct output *output)
{
    SCOPED(link_order_free) struct link_order order = {.symbols = &binary->symbol_functions};
    vec_for_each (symbol, &order.symbols->all) {
        u32 index = (u32)order.functions.count;
        TRY(vec_push(&order.functions, (struct ordered_function){
                                           NO_FUNCTION, NO_FUNCTION, .leader = index, .last = index,
                                           .cluster_size = MAX(symbol->end - symbol->start, 1U)}));
    }
    TRY(measure(&order, counters));
    struct ordered_function *functions = order.functions.items;
    vec_sort_with(&order.ran, compare_densities, functions);
    vec_for_each (index, &order.ran)
        join_caller(functions, *index);
    vec_sort_with(&order.ran, compare_densities, functions);

    /* mold orders only output sections, and only as part of the whole layout. */
    if (linker == LINKER_MOLD)
        output_text(output, "--unique=.text.*\n\"--section-order=EHDR PHDR RODATA ");
    vec_for_each (first, &order.ran)
        for (u32 i = *first; functions[*first].leader == *first && i != NO_FUNCTION;
             i = functions[i].next)
            TRY(write_function(&order, i, linker, output));
    if (linker == LINKER_MOLD)
        output_text(output, "TEXT DATA BSS\"\n");
    return NULL;
}

const char *link_order_flag(enum linker linker)
{
    static const char *const flags[] = {
        [LINKER_LLD] = "-fuse-ld=lld -Wl,--symbol-ordering-file=",
        [LINKER_GOLD] = "-fuse-ld=gold -Wl,--section-ordering-file=",
        [LINKER_MOLD] = "-fuse-ld=mold -Wl,@",
    };
    return flags[linker];
}
