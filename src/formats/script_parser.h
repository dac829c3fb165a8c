/* The samples in the text that `perf script` prints: branch records, call stacks and plain
 * addresses, with or without the columns before them. docs/profgen.md has the grammar. */
#pragma once

#include "base/error.h"
#include "formats/script_branches.h"

enum {
    SCRIPT_MAX_FRAMES = 2048,
    SCRIPT_MAX_BRANCHES = 4096,
    SCRIPT_MAX_IDS = 4,
};

struct script_sample {
    u64 weight;
    bool has_ip, has_columns;
    u64 ip;
    struct bytes event; /* in the text; empty without that column */
    /* The columns that read as a process or thread id. Only the caller knows which ids exist. */
    u32 id_count, ids[SCRIPT_MAX_IDS];
    u32 frame_count, branch_count;
    u64 frames[SCRIPT_MAX_FRAMES];                      /* innermost first */
    struct branch_record branches[SCRIPT_MAX_BRANCHES]; /* newest first */
};

enum script_item {
    SCRIPT_END,
    SCRIPT_SAMPLE,
    SCRIPT_DAMAGED_SAMPLE, /* holds the branch records before the damage */
    SCRIPT_UNKNOWN_LINE,
};

/* Set `next` and `end` to whole lines, the last one with its newline, and no PERF_RECORD_ line
 * among them. */
struct script_parser {
    const char *next, *end;
    u64 line_count;        /* how many have been read */
    const char *last_line; /* the start of the latest one */
    const char *plain_end; /* lines before it are known not to be a call stack */
};

enum script_item script_parser_next(struct script_parser *parser, struct script_sample *sample);

/* How many of these bytes can be parsed without splitting a sample; 0 if they hold no newline. */
size_t script_whole_samples(const char *text, size_t size);
