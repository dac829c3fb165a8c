#include "report/export/folded.h"

#include "base/escape.h"
#include "report/profile/call_tree.h"

/* flamegraph.pl reads "worker 2 15" as two counts, so such a name must lose its blanks. */
static bool ends_like_a_count(const char *name)
{
    const char *blank = strrchr(name, ' ');
    return blank && !blank[1 + strspn(blank + 1, "0123456789.")];
}

static void write_name(const char *name, bool is_last, struct output *output)
{
    output_escaped(output, *name ? name : "[unnamed]",
                   is_last && ends_like_a_count(name) ? "; " : ";");
    output_char(output, is_last ? ' ' : ';');
}

struct error *folded_write(const struct profile *profile, u32 event, struct output *output)
{
    SCOPED(call_labels_free) struct call_labels labels = {0};
    vec_for_each (function, &profile->functions)
        TRY(vec_push(&labels.by_function,
                     function->is_distinct ? function->name : function->module));
    vec_for_each (root, &profile->roots)
        TRY(vec_push(&labels.by_root, root->comm));
    SCOPED(call_tree_free) struct call_tree tree = {0};
    TRY(call_tree_add(&tree, 0, profile, event, &labels));

    bool counts_samples =
        !profile->events.count || profile->events.items[event].time == TIME_ON_CPU;
    AUTO_VEC u32_vec texts = {0};
    vec_for_each (leaf, &tree.nodes) {
        if (!leaf->self->samples)
            continue;
        for (u32 at = (u32)(leaf - tree.nodes.items); at != PROFILE_NONE;
             at = tree.nodes.items[at].parent)
            TRY(vec_push(&texts, tree.nodes.items[at].label));
        while (texts.count) {
            const char *name = profile_text(profile, texts.items[--texts.count]);
            write_name(name, !texts.count, output);
        }
        output_decimal(output,
                       counts_samples ? leaf->self->samples : MAX(leaf->self->period / 1000, 1), 0);
        output_char(output, '\n');
    }
    return NULL;
}
