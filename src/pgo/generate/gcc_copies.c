#include "pgo/generate/gcc_copies.h"

static struct error *copy_inlinees(struct sample_profile *copies,
                                   const struct function_samples *samples,
                                   const struct profiled_binary *binary)
{
    vec_for_each (inlinee, &samples->inlinees) {
        TRY(copy_inlinees(copies, inlinee->samples, binary));
        AUTO_FREE char *text = NULL;
        TRY_ALLOC(text = strdup(name_text(copies->names, inlinee->samples->name)));
        if (!inlinee->samples->total || (!gcc_name_make_base_variant(text) &&
                                         !gcc_names_is_unique_plain(&binary->gcc_names, text)))
            continue;
        u32 name;
        TRY(name_table_add(copies->names, text, strlen(text), &name));
        struct function_samples *copy;
        TRY_ALLOC(copy = top_level_samples(copies, name));
        TRY(samples_merge(copies, copy, inlinee->samples));
        count_add(&copy->head, samples_entry_estimate(inlinee->samples));
    }
    return NULL;
}

struct error *gcc_copies_add(struct sample_profile *profile, const struct profiled_binary *binary)
{
    SCOPED(sample_profile_free) struct sample_profile copies = {.names = profile->names};
    TRY(sample_profile_start_filling(&copies));
    vec_for_each (child, &profile->root.children)
        TRY(copy_inlinees(&copies, child->node->samples, binary));
    sample_profile_end_filling(&copies);
    return sample_profile_merge(profile, &copies);
}
