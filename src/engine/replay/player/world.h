/* What a replayer knows of its address spaces and threads. */
#pragma once

#include "base/arena.h"
#include "engine/control/policy.h"
#include "engine/replay/journal/reader.h"
#include "engine/replay/player/fork_advice.h"
#include "engine/replay/player/sandbox.h"
#include "engine/replay/player/terms.h"
#include "kernel/x86/watchpoints.h"

struct played_space {
    struct replayer *replayer;
    u64 number;
    VEC(struct played_thread *) threads;
    struct tracee process;
    struct played_thread *loaded; /* whose vector registers the process has */
    struct code_view view;
    struct cache *cache;
    struct visit visit;
    u64 program; /* the first object that it mapped */
    u64 vdso;    /* its address, or 0; it is plain memory in a replay */
    fork_advice advice;
    struct watchpoints watchpoints; /* that the process has */
    struct watch_hit {
        bool is_hit, is_by_kernel;
        u64 address; /* that the watchpoint was set at */
    } hit;           /* until a debugger clears it */
};

struct played_thread {
    struct replayed_thread public; /* first */
    struct played_space *space;
    u8_vec vectors; /* unless it is loaded */
    /* For a trace. */
    struct policy_thread subject;
    struct trace_counts counts;
    bool is_signalled; /* and has not moved since */
};

struct trace_before_exec {
    pid_t tid;
    u32 version;
    struct trace_counts counts;
};

struct retired_cache {
    u64 program;
    struct cache *cache;
};

struct replayer {
    struct replayer_options options;
    struct replay_summary summary;
    struct journal_reader reader;
    struct sandbox sandbox;
    struct pacing pacing;
    u64 reviewed_at;
    bool has_started, is_checking;

    struct map spaces, threads; /* by number */
    VEC(struct played_space *) living;
    size_t thread_count;
    struct map paths; /* of objects, by number */
    VEC(struct retired_cache) retired;
    /* What items are about. */
    struct played_space *space;
    struct played_thread *thread;

    u8_vec calls; /* for the next arrival */
    size_t calls_used;
    u8_vec bytes;
    u32_vec path_storage;

    struct trace_sink renaming_sink; /* gives code the names of its files */
    pthread_mutex_t sink_lock;
    struct played_thread *tracing; /* whose chunk is open */
    u64 now;                       /* by the recording's clock */
    struct map found_files;        /* by object: what its mappings are called */
    struct arena texts;
    struct map before_exec; /* pid -> struct trace_before_exec * */
};

static inline bool played_space_has_vdso_in(const struct played_space *space,
                                            const struct proc_mapping *mapping)
{
    return space->vdso && space->vdso >= mapping->start && space->vdso < mapping->end;
}

static inline bool replayer_traces(const struct replayer *replayer)
{
    return replayer->options.sink.chunk;
}

/* Calls a function of the tracing policy, if the replay is traced. */
#define played_trace(thread, function, ...)                                                        \
    (replayer_traces((thread)->space->replayer)                                                    \
         ? tracing_policy.function(&(thread)->subject, ##__VA_ARGS__)                              \
         : NULL)
