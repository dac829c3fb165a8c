#include "record/exact/context_tree.h"

enum {
    KNOWN_BITS = 15,
    MOST_CONTEXTS = 1 << 20,
    MOST_FRAMES = 1 << 22, /* more than any stack holds: these were left without returning */
};

struct shadow_frame {
    u64 return_address;   /* 0 for a signal */
    exact_point function; /* of the caller; 0 if unknown */
    u32 context;          /* of the caller */
};

struct shadow_stack {
    u32 context;
    VEC(struct shadow_frame) calls;
};

/* What was found out the last time that an edge was taken in a context. */
struct known_edge {
    u64 start, target;
    u32 context, serial, version;
    u8 end, kind;
    struct edge_sums sums;
    u32 callee; /* the context that a call leads to */
    /* A call's own function, or the other function into whose middle a jump or return leads. */
    exact_point function;
};

static void stack_close(struct shadow_stack *stack)
{
    if (stack)
        vec_free(&stack->calls);
    free(stack);
}

static struct error *stack_of(struct context_tree *tree, pid_t tid, struct shadow_stack **stack)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&tree->stacks, (u32)tid, 0));
    if (!entry->value)
        TRY_ALLOC(entry->value = (uintptr_t)calloc(1, sizeof **stack));
    *stack = (void *)(uintptr_t)entry->value;
    return NULL;
}

static void forget_stack(struct context_tree *tree, pid_t tid)
{
    struct map_entry *entry = map_find(&tree->stacks, (u32)tid, 0);
    if (!entry)
        return;
    stack_close((void *)(uintptr_t)entry->value);
    entry->value = 0;
}

struct error *context_tree_follow_thread(struct context_tree *tree,
                                         const struct trace_thread_event *event)
{
    forget_stack(tree, event->tid);
    if (event->change == TRACE_THREAD_EXEC)
        forget_stack(tree, event->former_tid);
    const struct shadow_stack *parent = map_find_pointer(&tree->stacks, (u32)event->parent_tid, 0);
    if (event->change != TRACE_THREAD_BEGAN || event->pid == event->parent_pid || !parent)
        return NULL;
    struct shadow_stack *stack;
    TRY(stack_of(tree, event->tid, &stack));
    stack->context = parent->context;
    return vec_append(&stack->calls, parent->calls.items, parent->calls.count);
}

static struct error *find_callee(struct context_tree *tree, u32 caller, exact_point call,
                                 u32 *callee)
{
    struct exact_counts *counts = tree->regions->counts;
    const struct map_entry *known = map_find(&tree->children, caller, call);
    *callee = known ? (u32)known->value : 0;
    if (known || !call)
        return NULL;
    for (*callee = caller; *callee && counts->contexts.items[*callee - 1].call != call;)
        *callee = counts->contexts.items[*callee - 1].parent;
    if (!*callee && caller && counts->contexts.count >= MOST_CONTEXTS) {
        tree->is_full = true;
        return find_callee(tree, 0, call, callee);
    }
    if (!*callee) {
        TRY(vec_push(&counts->contexts, (struct exact_context){caller, call}));
        *callee = (u32)counts->contexts.count;
    }
    return map_set(&tree->children, caller, call, *callee);
}

static struct error *learn_edge(struct context_tree *tree, const struct process_image *image,
                                const struct edge *edge, struct known_edge *known)
{
    TRY(count_sums_find(tree->sums, image, known->context, edge, true, known->target,
                        &known->sums));
    if (edge->kind < BRANCH_CALL || edge->kind > BRANCH_RETURN)
        return NULL;
    exact_point source = edge_source(image, edge), own, other;
    TRY(code_regions_function(tree->regions, source, &own));
    if (edge->kind == BRANCH_CALL || edge->kind == BRANCH_INDIRECT_CALL) {
        known->function = own;
        return find_callee(tree, known->context, source, &known->callee);
    }
    exact_point target = process_image_point(image, known->target, 1, edge->version);
    TRY(code_regions_function(tree->regions, target, &other));
    known->function = other != own && other != target ? other : 0;
    return NULL;
}

static void pop_to(struct shadow_stack *stack, size_t depth)
{
    stack->context = stack->calls.items[depth].context;
    stack->calls.count = depth;
}

/* As longjmp and exceptions do. */
static bool unwind_to_function(struct shadow_stack *stack, exact_point function)
{
    for (size_t depth = function ? stack->calls.count : 0; depth--;)
        if (stack->calls.items[depth].function == function) {
            pop_to(stack, depth);
            return true;
        }
    return false;
}

static void return_far(struct shadow_stack *stack, const struct known_edge *known)
{
    if (stack->calls.count && !vec_last(&stack->calls)->return_address)
        return; /* from a handler, to the code that tells the kernel so */
    for (size_t depth = stack->calls.count; depth--;)
        if (stack->calls.items[depth].return_address == known->target) {
            pop_to(stack, depth);
            return;
        }
    if (unwind_to_function(stack, known->function))
        return;
    /* It is on another stack, whose callers are not known. */
    stack->context = 0;
    stack->calls.count = 0;
}

static ALWAYS_INLINE struct error *take_edge(struct context_tree *tree,
                                             const struct process_image *image,
                                             struct shadow_stack *stack, const struct edge *edge,
                                             u64 target)
{
    u64 mixed = (edge->start + edge->end + (target << 20) + ((u64)stack->context << 40));
    struct known_edge *known = &tree->known[mixed * 0x9e3779b97f4a7c15ULL >> (64 - KNOWN_BITS)];
    if (UNLIKELY(known->start != edge->start || known->target != target ||
                 known->context != stack->context || known->serial != image->serial ||
                 known->version != edge->version || known->end != edge->end ||
                 known->kind != edge->kind)) {
        *known = (struct known_edge){edge->start,   target,    stack->context,    image->serial,
                                     edge->version, edge->end, .kind = edge->kind};
        TRY(learn_edge(tree, image, edge, known));
    }
    count_sums_add(tree->sums, known->sums, 1);
    u64 following = edge->start + edge->end;
    if ((edge->kind == BRANCH_CALL && target != following) || edge->kind == BRANCH_INDIRECT_CALL) {
        if (UNLIKELY(stack->calls.count == MOST_FRAMES))
            stack->calls.count = 0;
        TRY(vec_push(&stack->calls,
                     (struct shadow_frame){following, known->function, stack->context}));
        stack->context = known->callee;
    } else if (edge->kind == BRANCH_RETURN) {
        if (LIKELY(stack->calls.count && vec_last(&stack->calls)->return_address == target))
            pop_to(stack, stack->calls.count - 1);
        else
            return_far(stack, known);
    } else if (UNLIKELY(known->function) && edge->kind == BRANCH_INDIRECT_JUMP) {
        unwind_to_function(stack, known->function);
    }
    return NULL;
}

static struct error *prepare(struct context_tree *tree, pid_t tid, struct shadow_stack **stack)
{
    if (!tree->known)
        TRY_ALLOC(tree->known = table_alloc(1 << KNOWN_BITS, sizeof *tree->known));
    return stack_of(tree, tid, stack);
}

struct error *context_tree_add_path(struct context_tree *tree, const struct process_image *image,
                                    pid_t tid, const struct path *path)
{
    struct shadow_stack *stack;
    TRY(prepare(tree, tid, &stack));
    for (size_t i = 0; i < path->count; i++)
        TRY(take_edge(tree, image, stack, &path->edges[path->numbers[i]], path_target(path, i)));
    return NULL;
}

struct error *context_tree_add_edge(struct context_tree *tree, const struct process_image *image,
                                    pid_t tid, const struct edge *edge, u64 target)
{
    struct shadow_stack *stack;
    TRY(prepare(tree, tid, &stack));
    return take_edge(tree, image, stack, edge, target);
}

struct error *context_tree_enter_handler(struct context_tree *tree, pid_t tid)
{
    struct shadow_stack *stack;
    TRY(stack_of(tree, tid, &stack));
    TRY(vec_push(&stack->calls, (struct shadow_frame){.context = stack->context}));
    stack->context = 0;
    return NULL;
}

void context_tree_leave_handler(struct context_tree *tree, pid_t tid)
{
    struct shadow_stack *stack = map_find_pointer(&tree->stacks, (u32)tid, 0);
    for (size_t depth = stack ? stack->calls.count : 0; depth--;)
        if (!stack->calls.items[depth].return_address) {
            pop_to(stack, depth);
            return;
        }
}

void context_tree_free(struct context_tree *tree)
{
    vec_for_each (entry, &tree->stacks.entries)
        stack_close((void *)(uintptr_t)entry->value);
    map_free(&tree->stacks);
    map_free(&tree->children);
    free(tree->known);
}
