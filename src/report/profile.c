#include "report/profile.h"

#include "report/profile_names.h"

enum { RECENT_PATHS = 16 };

struct path_step {
    u32 place, node;
};

/* The last stack of a thread: the next one usually starts the same way. */
struct recent_path {
    u32 root_node;
    VEC(struct path_step) steps;
};

struct loader {
    struct profile *profile;
    struct input *input;
    u32_vec event_by_index, site_by_place; /* the latter plus one */
    struct map root_nodes;                 /* by (event and comm, pid and tid) */
    u32 *slots;                            /* nodes plus one, hashed by parent and site */
    size_t slot_mask;
    struct recent_path recent[RECENT_PATHS];
};

static void loader_free(struct loader *loader)
{
    vec_free(&loader->event_by_index);
    vec_free(&loader->site_by_place);
    map_free(&loader->root_nodes);
    free(loader->slots);
    for (size_t i = 0; i < RECENT_PATHS; i++)
        vec_free(&loader->recent[i].steps);
}

static struct error *add_node(struct profile *profile, u32 parent, u32 site, u32 root, u32 *node)
{
    if (profile->nodes.count >= PROFILE_NONE / 2)
        return error_remedy(error_new("the call tree has over 2 billion nodes"),
                            "narrow it with --time or --pid");
    *node = (u32)profile->nodes.count;
    return vec_push(&profile->nodes, (struct profile_node){
                                         parent, site, root, PROFILE_NONE, PROFILE_NONE, {0}, {0}});
}

static u32 *slot_of(const struct loader *loader, u32 parent, u32 site)
{
    const struct profile_node *nodes = loader->profile->nodes.items;
    for (size_t at = hash_pair((u64)parent << 32 | site, 0);; at++) {
        u32 *slot = &loader->slots[at & loader->slot_mask];
        if (!*slot || (nodes[*slot - 1].parent == parent && nodes[*slot - 1].site == site))
            return slot;
    }
}

static struct error *grow_slots(struct loader *loader)
{
    free(TAKE(loader->slots));
    loader->slot_mask = loader->slot_mask * 4 + 3;
    TRY_ALLOC(loader->slots = calloc(loader->slot_mask + 1, sizeof *loader->slots));
    vec_for_each (node, &loader->profile->nodes)
        if (node->parent != PROFILE_NONE)
            *slot_of(loader, node->parent, node->site) =
                (u32)(node - loader->profile->nodes.items) + 1;
    return NULL;
}

static struct error *site_of(struct loader *loader, u32 place, u32 *site)
{
    struct profile *profile = loader->profile;
    TRY(vec_extend_to(&loader->site_by_place, (size_t)place + 1));
    u32 *known = &loader->site_by_place.items[place];
    if (!*known) {
        struct profile_site added = {.input = loader->input,
                                     .place = machine_place(loader->input->machine, place)};
        TRY(vec_push(&profile->sites, added));
        *known = (u32)profile->sites.count;
    }
    *site = *known - 1;
    return NULL;
}

/* Moves `node` to its child at `place`. */
static struct error *descend(struct loader *loader, u32 place, u32 *node)
{
    struct profile *profile = loader->profile;
    u32 site;
    TRY(site_of(loader, place, &site));
    while (profile->nodes.count * 2 >= loader->slot_mask)
        TRY(grow_slots(loader));
    u32 *slot = slot_of(loader, *node, site);
    if (*slot) {
        *node = *slot - 1;
        return NULL;
    }
    TRY(add_node(profile, *node, site, profile->nodes.items[*node].root, node));
    *slot = *node + 1;
    return NULL;
}

static struct error *root_of(struct loader *loader, const struct perf_sample *sample, u64 moment,
                             u32 *node)
{
    struct profile *profile = loader->profile;
    struct profile_root root = {.event = loader->event_by_index.items[sample->event->index],
                                .pid = sample->origin.pid,
                                .tid = sample->origin.tid};
    char unnamed[THREAD_LABEL_SIZE];
    TRY(interner_add_text(
        &profile->texts, input_thread_label(loader->input, root.tid, moment, unnamed), &root.comm));
    struct map_entry *known;
    TRY_ALLOC(known = map_get(&loader->root_nodes, (u64)root.event << 32 | root.comm,
                              (u64)root.pid << 32 | root.tid));
    if (!known->value) {
        TRY(add_node(profile, PROFILE_NONE, PROFILE_NONE, (u32)profile->roots.count, node));
        TRY(vec_push(&profile->roots, root));
        known->value = *node + 1;
    }
    *node = (u32)known->value - 1;
    return NULL;
}

static struct error *add_stack(void *context, const struct perf_sample *sample, u64 moment)
{
    struct loader *loader = context;
    const struct stack_walker *walker = &loader->input->walker;
    u32 node;
    TRY(root_of(loader, sample, moment, &node));
    struct recent_path *recent = &loader->recent[sample->origin.tid % RECENT_PATHS];
    if (recent->root_node != node)
        recent->steps.count = 0;
    recent->root_node = node;

    size_t depth = 0, count = walker->frames.count;
    const struct stack_frame *outermost = vec_last(&walker->frames);
    while (depth < MIN(count, recent->steps.count) &&
           recent->steps.items[depth].place == (outermost - depth)->place)
        node = recent->steps.items[depth++].node;
    for (recent->steps.count = depth; depth < count; depth++) {
        TRY(descend(loader, (outermost - depth)->place, &node));
        TRY(vec_push(&recent->steps, (struct path_step){(outermost - depth)->place, node}));
    }
    weight_add(&loader->profile->nodes.items[node].self,
               (struct weight){1, MAX(sample->period, 1)});
    loader->profile->has_stacks |= count > 1;
    loader->profile->stack_ends[walker->end]++;
    return NULL;
}

static struct error *add_branches(void *context, const struct perf_sample *sample, u64 moment)
{
    struct loader *loader = context;
    struct machine *machine = loader->input->machine;
    struct space *space;
    u32 root;
    TRY(machine_space(machine, sample->origin.pid, moment, &space));
    TRY(root_of(loader, sample, moment, &root));
    for (size_t i = 0; i < perf_sample_branch_count(sample); i++) {
        struct perf_branch branch = perf_sample_branch(sample, i);
        u32 from, to, node = root;
        if (!branch.from && !branch.to) /* an unused entry */
            continue;
        TRY(machine_locate(machine, space, branch.from, moment, &from));
        TRY(machine_locate(machine, space, branch.to, moment, &to));
        TRY(descend(loader, from, &node));
        TRY(descend(loader, to, &node));
        weight_add(&loader->profile->nodes.items[node].self, (struct weight){1, 1});
    }
    return NULL;
}

static struct error *match_events(struct loader *loader)
{
    struct profile *profile = loader->profile;
    bool has_branches = false;
    loader->event_by_index.count = 0;
    vec_for_each (event, &loader->input->file->events) {
        const struct perf_event_attr *attr = &(*event)->attr;
        has_branches |= (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) != 0;
        u32 index = 0;
        while (index < profile->events.count &&
               !same_text(profile->events.items[index].name, (*event)->name))
            index++;
        bool is_clock =
            attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
        if (index == profile->events.count)
            TRY(vec_push(&profile->events,
                         (struct profile_event){
                             (*event)->name,
                             .counts_nanoseconds = is_clock && !profile->options.counts_branches}));
        TRY(vec_push(&loader->event_by_index, index));
    }
    if (profile->options.counts_branches && !has_branches)
        return error_remedy(error_new("%s has no branch records", loader->input->file->name),
                            "record with 'perfloom record -b'");
    return NULL;
}

static struct error *load_input(struct loader *loader, const char *path,
                                const struct reading_options *reading, struct warnings *warnings)
{
    struct profile *profile = loader->profile;
    TRY(vec_reserve(&profile->inputs, 1));
    TRY(input_open(path, reading, warnings, &loader->input));
    TRY(vec_push(&profile->inputs, loader->input));
    TRY(match_events(loader));
    loader->site_by_place.count = 0;
    for (size_t i = 0; i < RECENT_PATHS; i++)
        loader->recent[i].steps.count = 0;
    bool branches = profile->options.counts_branches;
    struct sample_visitor visitor = {.wants_stacks = !branches,
                                     .sample = branches ? add_branches : add_stack,
                                     .context = loader};
    return input_visit(loader->input, &visitor);
}

static void sum_subtrees(struct profile *profile)
{
    for (u32 i = (u32)profile->nodes.count; i-- > 0;) {
        struct profile_node *node = &profile->nodes.items[i];
        weight_add(&node->total, node->self);
        if (node->parent == PROFILE_NONE) {
            weight_add(&profile->events.items[profile->roots.items[node->root].event].total,
                       node->total);
            continue;
        }
        struct profile_node *parent = &profile->nodes.items[node->parent];
        weight_add(&parent->total, node->total);
        node->next_sibling = parent->first_child;
        parent->first_child = i;
    }
}

struct error *profile_load(struct profile *profile, const text_vec *paths,
                           const struct reading_options *reading,
                           const struct profile_options *options, struct warnings *warnings)
{
    SCOPED(loader_free) struct loader loader = {.profile = profile};
    profile->options = *options;
    vec_for_each (path, paths)
        TRY(load_input(&loader, *path, reading, warnings));
    sum_subtrees(profile);
    return profile_name_sites(profile, warnings);
}

void profile_free(struct profile *profile)
{
    vec_for_each (input, &profile->inputs)
        input_close(*input);
    vec_free(&profile->inputs);
    vec_free(&profile->events);
    vec_free(&profile->roots);
    vec_free(&profile->nodes);
    vec_free(&profile->sites);
    vec_free(&profile->frames);
    vec_free(&profile->functions);
    interner_free(&profile->texts);
}

static struct error *walk_tree(const struct profile *profile, const struct profile_node *node,
                               const struct tree_visitor *visitor)
{
    const struct profile_node *nodes = profile->nodes.items;
    for (;;) {
        TRY(visitor->enter(visitor->context, node));
        u32 next = node->first_child;
        while (next == PROFILE_NONE) {
            visitor->leave(visitor->context, node);
            if (node->parent == PROFILE_NONE)
                return NULL;
            next = node->next_sibling;
            node = &nodes[node->parent];
        }
        node = &nodes[next];
    }
}

struct error *profile_walk(const struct profile *profile, u32 event,
                           const struct tree_visitor *visitor)
{
    vec_for_each (node, &profile->nodes)
        if (node->parent == PROFILE_NONE && profile->roots.items[node->root].event == event)
            TRY(walk_tree(profile, node, visitor));
    return NULL;
}
