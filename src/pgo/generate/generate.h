/* Makes a profile from the sorted counters of a described binary. Each function fills an empty
 * profile; those for probes need the binary's probes to have been read. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"
#include "pgo/model/sample_profile.h"

MUST_CHECK struct error *generate_flat(struct sample_profile *profile,
                                       struct profiled_binary *binary,
                                       const struct counters *counters);
MUST_CHECK struct error *generate_line_contexts(struct sample_profile *profile,
                                                struct profiled_binary *binary,
                                                const struct counters *counters);
MUST_CHECK struct error *generate_probe_contexts(struct sample_profile *profile,
                                                 struct profiled_binary *binary,
                                                 const struct counters *counters);

/* The context of each path of frames, found once. Set the first two fields. */
struct context_index {
    struct sample_profile *profile;
    const struct path_trie *paths;
    context_vec nodes;
};

/* The root for the empty path; NULL when memory runs out. */
MUST_CHECK struct context_node *context_index_node(struct context_index *index, u32 path);
void context_index_free(struct context_index *index);
