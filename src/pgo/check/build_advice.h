/* What is wrong with the way in which a binary was built, for the use of a profile. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/check/line_weights.h"
#include "pgo/files/profile_files.h"

struct build_remark {
    bool is_about_compiler; /* and not about a flag */
    bool is_note;           /* it may well be meant so */
    const char *path, *evidence, *remedy;
};

/* All zeros is none. */
struct build_advice {
    VEC(struct build_remark) list;
    struct arena arena;
};

/* After profile_match(). */
MUST_CHECK struct error *build_advice_add(struct build_advice *advice,
                                          struct profiled_binary *binary,
                                          const struct sample_profile *profile,
                                          const struct profile_origin *origin,
                                          const struct line_weights *weights);
void build_advice_free(struct build_advice *advice);
