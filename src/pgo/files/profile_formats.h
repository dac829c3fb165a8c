/* Sample profiles as files. docs/profgen.md says who reads which format. */
#pragma once

#include "base/output.h"
#include "pgo/model/sample_profile.h"

MUST_CHECK struct error *profile_write_text(const struct sample_profile *profile,
                                            struct output *output);

struct binary_profile_options {
    bool is_extensible;
    /* The rest is for the extensible format. */
    bool use_md5, vtable_flag;
    const u32_vec *symbols; /* all functions of the binary, sorted; may be empty */
};

MUST_CHECK struct error *profile_write_binary(const struct sample_profile *profile,
                                              const struct binary_profile_options *options,
                                              struct output *output);

/* Both fill an empty profile. `name` is for messages. */
MUST_CHECK struct error *profile_parse_text(struct sample_profile *profile, const char *name,
                                            struct bytes text);
bool profile_is_binary(struct bytes bytes);
MUST_CHECK struct error *profile_parse_binary(struct sample_profile *profile, const char *name,
                                              struct bytes bytes);

/* What the writers share. */

/* Appends the contexts that have samples, by name and place, each before those below it. */
MUST_CHECK struct error *profile_sorted_contexts(const struct sample_profile *profile,
                                                 context_vec *nodes);
/* Appends indexes of `sorted`, with the highest total first. */
MUST_CHECK struct error *profile_order_by_total(const context_vec *sorted, u32_vec *order);

typedef VEC(struct call_target) call_target_vec;
/* Replaces `targets` with those at a place, the most frequent first. */
MUST_CHECK struct error *samples_targets_at(const struct name_table *names,
                                            const struct function_samples *samples, place where,
                                            call_target_vec *targets);

/* The names that a profile uses, in order. */
struct name_list {
    u32_vec sorted;
    u32_vec index_by_name;
};

MUST_CHECK struct error *name_list_build(struct name_list *list,
                                         const struct sample_profile *profile);
void name_list_free(struct name_list *list);
