/* The traces of a program's threads, with the code that they ran. Opening decodes nothing: see
 * history/cursor.h and history/print.h. One thread of perfloom at a time. */
#pragma once

#include "base/warnings.h"
#include "formats/kept_code.h"
#include "formats/pt_piece.h"

/* Packets that decode on their own. They start with a PSB. */
struct history_segment {
    struct pt_piece piece;
    bool has_count; /* `piece.instructions` is known, from the recorder or from decoding */
    /* In a trace of a whole CPU: which part is this thread's. */
    const struct cpu_schedule *schedule;
    size_t turn;
    struct bytes following; /* the packets that go on from it, if they are known */
};

struct history_thread {
    struct history *history;
    u32 pid, tid;
    const char *name; /* "" when unknown */
    u32 fatal_signal; /* if it took the signal that ended its process */
    bool reached_stop;
    VEC(struct history_segment) segments; /* oldest first */

    size_t numbered;   /* how many segments know their first instruction */
    struct bytes tail; /* packets from the last PSB on, which the next piece may continue */
    u64 tail_moment;
    u32 tail_flags;
};

struct history {
    const char *name; /* for messages */
    struct warnings *warnings;
    struct pt_setup setup;
    VEC(struct history_thread *) threads; /* in the order in which they appeared */
    struct history_code *code;
    struct block_cache *blocks;
    struct arena arena;
};

/* A perf.data, or an LLDB bundle given by its folder or its trace.json. */
MUST_CHECK struct error *history_open(const char *path, struct warnings *warnings,
                                      struct history **history);

struct history_process {
    u32 pid;
    struct pt_setup setup;
    /* The program's own bytes, with no breakpoints in them. Returns how many it got. */
    size_t (*read)(void *context, u64 address, void *buffer, size_t size);
    void *context;
    const struct kept_code *kept; /* is asked first; may be NULL */
};

/* An empty history of a stopped process, with names from what it has mapped now. Add the threads
 * and their packets, and close it before the process runs again. */
MUST_CHECK struct error *history_open_process(const struct history_process *process,
                                              struct warnings *warnings, struct history **history);
void history_close(struct history *history);
DEFINE_OWNED(history, history_close);

/* Finds the thread or adds it. */
MUST_CHECK struct error *history_get_thread(struct history *history, u32 pid, u32 tid,
                                            struct history_thread **thread);
/* Borrows the packets. A piece that is not counted may end anywhere, if the next one goes on. */
MUST_CHECK struct error *history_thread_add(struct history_thread *thread,
                                            const struct pt_piece *piece);

struct history_thread *history_find_thread(const struct history *history, u32 tid);
/* The one that crashed or reached the stop, else the first; NULL if there is none. */
struct history_thread *history_main_thread(const struct history *history);
/* Writes its packets as one stream, for another decoder. Fails for a trace of whole CPUs. */
MUST_CHECK struct error *history_thread_write_packets(const struct history_thread *thread,
                                                      struct output *output);

/* The code as it was at the end of the thread's trace. Returns how much it got. */
size_t history_read_code(const struct history_thread *thread, u64 address, void *buffer,
                         size_t size);

struct history_module {
    const char *path;
    u64 load_address; /* of its first segment's page */
    u64 bias;         /* what was added to its link-time addresses */
    struct bytes image;
};
typedef VEC(struct history_module) history_module_vec;

/* Appends the ELF files that were mapped at the end of the thread's trace, the vdso included. */
MUST_CHECK struct error *history_modules(const struct history_thread *thread,
                                         history_module_vec *modules);
