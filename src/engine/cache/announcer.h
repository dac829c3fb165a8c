/* Tells a trace's sink of the code of one address space, and numbers its versions as
 * trace_sink.h promises. All zeros, with no sink, does nothing. */
#pragma once

#include "engine/cache/trace_sink.h"

struct announced_file {
    struct proc_mapping mapping; /* with its own copy of the path */
    bool is_replaced;
};

struct announcer {
    const struct trace_sink *sink;
    u32 version, file_mappings;
    u32_vec pids; /* several only while a vfork child shares the address space */
    VEC(struct announced_file) files;
};

/* What the sink knows of one page. */
struct page_announcement {
    bool ever;
    bool as_bytes; /* the bytes that it has for the page are the copy's */
};

struct page_change {
    int pagemap_fd;
    const struct proc_mapping *mapping;
    u64 address;
    const u8 *old, *new;
};

/* Repeats the files so far for a further process. */
MUST_CHECK struct error *announcer_add_process(struct announcer *announcer, pid_t pid);
void announcer_remove_process(struct announcer *announcer, pid_t pid);
MUST_CHECK struct error *announcer_repeat_page(const struct announcer *announcer, pid_t pid,
                                               const struct proc_mapping *mapping, u64 address,
                                               const u8 *bytes);

/* Whether the mapping is of a file that is still to be announced. */
bool announcer_lacks_file(const struct announcer *announcer, const struct proc_mapping *mapping);
MUST_CHECK struct error *announcer_add_file(struct announcer *announcer,
                                            const struct proc_mapping *mapping,
                                            bool replaces_pages);
/* Announces whatever of the page is neither in its file nor known already. */
MUST_CHECK struct error *announcer_add_page(struct announcer *announcer,
                                            const struct page_change *change,
                                            struct page_announcement *announced);
void announcer_free(struct announcer *announcer);
