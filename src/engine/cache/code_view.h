/* Perfloom's copy of the code that one address space has run, page by page. Whatever is translated
 * or stepped is read from here, and whatever changes here is told to the cache and to the trace.
 * All zeros is an empty view. */
#pragma once

#include "base/map.h"
#include "engine/cache/announcer.h"
#include "engine/cache/breakpoints.h"
#include "engine/cache/rseq.h"

enum { CODE_PAGE = 4096, CODE_WINDOW = 272 };

struct code_page {
    u8 bytes[CODE_PAGE];
    bool is_current;  /* or else it must be looked up and read again */
    bool is_volatile; /* it can change with no system call */
    bool is_readable; /* by the program */
    struct page_announcement announced;
};

/* The code at an address. It goes on into the next page only to complete the first instruction. */
struct code_window {
    u8 bytes[CODE_WINDOW];
    size_t size; /* 0 if nothing there can be run */
    bool is_volatile, is_readable;
};

struct code_view {
    /* Called for code that has changed, or may have. May be NULL. */
    void (*changed)(void *context, u64 start, u64 end);
    void *context;
    struct announcer announcer;
    struct breakpoints breakpoints;
    struct rseq_sections sections;

    struct proc_maps maps;
    bool has_current_maps;
    struct map pages; /* address -> struct code_page * */
};

enum code_freshness {
    CODE_AS_KNOWN, /* for a guess at what will run: does not look at the mappings again */
    CODE_LIKELY,   /* reads volatile code again */
    CODE_CERTAIN,  /* reads any code again */
};

/* `tracee` is any thread of the address space. It may be running. */
MUST_CHECK struct error *code_view_read(struct code_view *view, const struct tracee *tracee,
                                        u64 address, enum code_freshness freshness,
                                        struct code_window *window);
/* Takes over the mappings, which have just been read, and forgets the code that has gone. */
void code_view_set_maps(struct code_view *view, struct proc_maps *maps);
MUST_CHECK struct error *code_view_update_maps(struct code_view *view, pid_t tid);
/* Says that a range has been mapped, unmapped, protected or written to. */
void code_view_forget(struct code_view *view, u64 start, u64 size);
/* Notes the restartable sequence, if that is what `descriptor` points to and it starts near the
 * code at `user`. */
MUST_CHECK struct error *code_view_probe_rseq(struct code_view *view, pid_t tid, u64 descriptor,
                                              u64 user);
/* The same for all that a thread, just taken from native code, may be about to use. */
MUST_CHECK struct error *code_view_probe_thread(struct code_view *view, const struct tracee *tracee,
                                                struct registers *registers);
/* Has another process, which shares the address space, told of its code, past and future. */
MUST_CHECK struct error *code_view_share(struct code_view *view, pid_t pid);
/* Frees the pages that the trace does not need. Nothing may be translated from them any more. */
void code_view_trim(struct code_view *view);
void code_view_free(struct code_view *view);
