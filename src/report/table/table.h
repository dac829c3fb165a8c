/* One event of a profile as rows, one for each combination of the sort keys. */
#pragma once

#include "report/profile/profile.h"

/* In the order of SORT_KEY_NAMES. */
enum sort_key {
    SORT_SYM,
    SORT_DSO,
    SORT_SRCLINE,
    SORT_COMM,
    SORT_PID,
    SORT_TID,
    SORT_SYM_FROM,
    SORT_DSO_FROM,
    SORT_SRCLINE_FROM,
    SORT_SYM_TO,
    SORT_DSO_TO,
    SORT_SRCLINE_TO,
    SORT_KEY_COUNT,
};
#define SORT_KEY_NAMES                                                                             \
    "sym|dso|srcline|comm|pid|tid|symbol_from|dso_from|srcline_from|symbol_to|dso_to|srcline_to"

struct table_options {
    enum sort_key keys[SORT_KEY_COUNT];
    size_t key_count;
    double least_detailed_share; /* smaller rows may go without lines and callers */
    bool has_children; /* rank by total, and give callers and inlined functions rows of their own */
};

/* A share of a row: a source line of its own samples, or a function that called it. */
struct row_detail {
    u32 row;
    u32 frame; /* one that stands for it */
    struct weight weight;
};
typedef VEC(struct row_detail) row_detail_vec;

struct detail_list {
    const struct row_detail *items; /* heaviest first */
    size_t count;
};

struct table_row {
    u32 root, frame, source_frame; /* stand for the row; the last is a branch's source */
    struct weight self, total;
    struct detail_list lines, callers;
};

struct table {
    const struct profile *profile;
    struct table_options options;
    u32 event;
    VEC(struct table_row) rows; /* heaviest first */
    row_detail_vec lines, callers;
};

bool table_sorts_by(const struct table_options *options, enum sort_key key);
/* `table` starts as all zeros, and must be freed even after a failure. */
MUST_CHECK struct error *table_build(struct table *table, const struct profile *profile, u32 event,
                                     const struct table_options *options);
void table_free(struct table *table);

/* What a key shows of a row: SORT_SYM, SORT_DSO or SORT_SRCLINE of `*frame`, or else the key. */
enum sort_key table_key_aspect(enum sort_key key, const struct table_row *row, u32 *frame);
