/* Code that is in no file, in every version that a trace ran. A "moment" is any number that does
 * not shrink from one call to the next for a process: a time, or a version. All zeros is empty. */
#pragma once

#include "base/map.h"
#include "base/output.h"

struct kept_code {
    struct map newest_by_page; /* (pid, page) to the latest struct kept_bytes */
    u64 size;                  /* roughly, in memory */
};

/* Copies the bytes, which hold from `moment` on. */
MUST_CHECK struct error *kept_code_add(struct kept_code *code, u32 pid, u64 moment, u64 address,
                                       struct bytes bytes);
/* From `moment` on, the range holds nothing kept: a file has been mapped there. */
MUST_CHECK struct error *kept_code_clear(struct kept_code *code, u32 pid, u64 moment, u64 start,
                                         u64 end);

struct kept_range {
    const u8 *data;   /* NULL: nothing is kept there. Lasts until the next prune. */
    u64 size;         /* for how many bytes the answer holds; at least 1 */
    u64 since, until; /* and from which moment, up to which */
};
struct kept_range kept_code_find(const struct kept_code *code, u32 pid, u64 moment, u64 address);

/* Drops the versions that are neither current nor seen at any of `moments`, which ascend. */
void kept_code_prune(struct kept_code *code, const u64_vec *moments);

/* The stored form, which docs/tracing.md describes. */
MUST_CHECK struct error *kept_code_write(const struct kept_code *code, struct output *output);
MUST_CHECK struct error *kept_code_parse(struct kept_code *code, struct bytes stored);
void kept_code_free(struct kept_code *code);
