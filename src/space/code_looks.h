/* Whether generated code was the same at two moments, by the looks that the recorder took at it. */
#pragma once

#include "space/processes.h"

/* All zeros knows nothing. */
typedef VEC(struct perf_code_look) code_look_vec;

enum code_verdict { CODE_UNKNOWN, CODE_SAME, CODE_REPLACED };

/* Appends an attachment's content. */
MUST_CHECK struct error *code_looks_add(code_look_vec *looks, struct bytes stored);
/* For the part of `function` around `address`. Narrows `validity`, which is that of `moment`. */
enum code_verdict code_looks_compare(const code_look_vec *looks, struct address_range function,
                                     u64 address, u64 moment, u64 other, struct validity *validity);
