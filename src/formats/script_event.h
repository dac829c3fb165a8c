/* The lines of `perf script --show-mmap-events --show-task-events` that describe processes. */
#pragma once

#include "formats/perf_record.h"

enum script_event_kind {
    SCRIPT_EVENT_OTHER, /* says nothing about what is mapped */
    SCRIPT_EVENT_DAMAGED,
    SCRIPT_EVENT_MMAP,
    SCRIPT_EVENT_COMM,
    SCRIPT_EVENT_FORK,
};

struct script_event {
    enum script_event_kind kind;
    union {
        struct perf_mmap mmap;
        struct perf_comm comm; /* without its name */
        struct perf_task task;
    };
};

/* The first "PERF_RECORD_" in [text, end), or NULL. */
const char *script_event_find(const char *text, const char *end);
/* `text` starts at that word and ends with a NUL in place of the line's end. */
struct script_event script_event_parse(const char *text);
