/* What the recorder knows of threads, address spaces and turns.
 *
 * Only the thread that holds a turn runs the program's code, takes a signal, or has anything logged
 * for it. One that sleeps in a system call gives the turn up, and queues for it when it returns. */
#pragma once

#include "engine/cache/visit.h"
#include "engine/control/cache_pool.h"
#include "engine/control/step_trap.h"
#include "engine/replay/calls/call_buffers.h"
#include "engine/replay/calls/page_search.h"
#include "engine/replay/process/x86/machine.h"
#include "engine/replay/process/x86/vdso.h"
#include "engine/replay/recorded/terms.h"
#include "kernel/cut_call.h"
#include "kernel/tracer.h"

enum recorded_state {
    /* Stopped. */
    RECORDED_READY,    /* it holds the turn, or queues for it */
    RECORDED_RETURNED, /* the same, at the exit of a call that has yet to be logged */
    RECORDED_EXITING,  /* the same, at its end */
    RECORDED_PARKED,   /* until something is out of its way; then it queues */
    /* Resumed. */
    RECORDED_IN_CACHE,
    RECORDED_STEPPING,
    RECORDED_ENTERING, /* a call, unless a signal comes first */
    RECORDED_IN_CALL,
    RECORDED_SIGNALLED, /* it stops again once the kernel has dealt with the signal */
    RECORDED_LISTENING, /* stopped by job control */
    RECORDED_DYING,
};

typedef VEC(struct recorded_thread *) recorded_threads;

struct turn {
    struct recorded_thread *holder;
    recorded_threads queue;
    size_t members;
    u64 since;      /* when the holder got it, or the queue began */
    u64 handovers;  /* from one thread to another */
    u64 last_owner; /* its number */
    bool is_listed; /* among those that are to be passed on */
};

/* A file, or shared memory, that has been mapped. */
struct mapped_object {
    u64 number, device, inode;
    u64 stamp, size;                /* of the file, when it was last read */
    VEC(struct memory_range) known; /* what the journal has of it, by offset */
    char *path;
    struct timespec modified; /* as far as recorded processes have done that */
    bool is_announced, has_content;
    bool is_suspect, is_reported; /* of being written to from outside */
    bool is_shared; /* recorded processes can write to it, so all that map it take turns */
};

struct recorded_space {
    u64 number;
    size_t threads;
    struct turn own_turn, *turn;
    bool must_share; /* it is to take turns with the other sharers, once no thread of it runs */

    struct code_view view;
    struct confinement confinement;
    struct cache *cache;
    struct visit visit;
    u64 program;
    u32 rules;                        /* what those in the cache were made for; 0 for none */
    pid_t descriptors_of;             /* the process that the cache's table of them is for */
    VEC(struct memory_range) scratch; /* in use, by offset */

    struct vdso_patches vdso;
    struct map objects; /* inode, device -> struct mapped_object *, for all that it has mapped */
    u64 heap_end;
    bool locks_memory, mixes_descriptors, guards_time, guards_identity, runs_what_it_reads;
    bool has_faulted, has_keys;
    bool seems_hidden;  /* it has been told that it is not dumpable */
    bool shuns_scratch; /* until its cache is out of the way */
    bool is_abandoned;  /* its threads run on unrecorded */
    pid_t twin;         /* the copy that a snapshot is read from, until it has been reaped */
};

/* Where a call's data goes, as far as the recording has to know. */
struct data_target {
    int stream; /* 1 or 2 for the program's standard output or error; else 0 */
    struct mapped_object *object;
    pid_t memory_of; /* a process, through /proc */
    int descriptor;
};

struct recorded_call {
    struct system_call made;  /* with the program's own arguments */
    struct system_call given; /* to the kernel */
    struct call_row row;
    struct call_buffers buffers;
    struct data_target target;
    struct page_search search;
    struct proc_maps before;     /* if only comparing tells what it does to mappings */
    u8_vec peeked;               /* what it is about to move from a pipe to a stream */
    u64_vec last_words;          /* addresses and values that an exec leaves in shared memory */
    struct memory_range scratch; /* empty unless its buffers have been diverted */
    struct registers entered;    /* and then these are its own */
    u64 handovers;               /* of its turn, at its entry */
    u64 started_at;
    u64 clone_flags, child_word;
    bool is_foreign;   /* it has the 32-bit numbers */
    bool is_filtered;  /* seccomp may answer in the kernel's place */
    bool is_on_trial;  /* it lacks scratch memory, and keeps the turn unless it sleeps */
    bool has_slept;    /* so it is made again, with what scratch memory can be had */
    bool has_replaced; /* the program, by an exec */
    bool is_again;     /* perfloom has had it made once more */
    /* While the rest of a transfer is made, that an ignored signal had cut short. */
    bool has_rest;
    struct registers whole;
};

/* Of signals from timers, which come faster than a recorded thread can take them. */
struct signal_storm {
    u64 signals;
    u64 returned_at; /* the clock at the end of the last handler */
    u64 held_since;  /* in nanoseconds */
    u32 streak;
    bool is_held_off;
};

struct recorded_thread {
    struct recorder *recorder;
    struct recorded_space *space; /* NULL before its program is loaded, and after its end */
    struct tracee *tracee;
    u64 number; /* an exec gives it a new one */
    enum recorded_state state;

    struct registers registers; /* the program's own, while it is stopped */
    struct registers logged;    /* as a replay has them after the journal so far */
    u64 clock, logged_clock;
    bool has_run; /* since then */
    u64 ticks_left;
    bool must_step, wants_yield, is_disturbed;
    u32 extra_steps; /* before chaos ends its turn */
    u32 rank;        /* that chaos gave it, for this wait in the queue */
    u64 asleep_until, looked_at;

    struct met_instruction met; /* that it runs in place */
    bool is_step_logged, awaits_handler;
    struct step_trap trap;
    bool has_other_mask; /* up to its next stop */
    u64 blocked;         /* its own mask meanwhile */
    struct signal_storm storm;
    struct recorded_call call;
    u8_vec vectors; /* for a snapshot, while it is not stopped */

    u64 exit_word; /* that the kernel clears at its end */
    bool has_unknown_exit_word;
    int status;              /* that it dies with */
    struct error *refusal;   /* why it cannot be recorded any further */
    pid_t awaited;           /* the thread that it will trace, once that has been let go */
    struct tracee_rseq rseq; /* that perfloom has taken from it */
};

struct stream_identity {
    u64 device, inode;
    bool is_null;
    int own_fd;                     /* perfloom's for the same open file, or -1 */
    struct recorded_thread *writer; /* whose write has yet to be logged */
    u64 since;
};

struct recorder {
    struct recorder_options options;
    struct recorder_summary summary;
    struct tracer tracer;
    struct pacing pacing;
    int wakeup, doorbell;
    pid_t command;
    bool is_holding; /* no turn is given, so that a snapshot can be taken */
    bool has_started, is_leaving, has_left;

    VEC(struct recorded_space *) spaces;
    recorded_threads threads;
    struct turn shared_turn;
    VEC(struct turn *) idle_turns;
    size_t parked;
    struct cache_pool pool;
    struct map objects;       /* device, inode -> struct mapped_object * */
    struct map trusted_files; /* device, inode: those that a cache's table has as plain */
    bool has_direct_files;    /* some descriptor has had O_DIRECT */
    struct stream_identity streams[2];
    struct map identities;

    u64 space_count, thread_count, object_count, arrival_count;
    /* What the journal's items are about now. */
    const struct recorded_thread *subject;
    const struct recorded_space *place;
    u8_vec bytes;
    u32_vec path_storage;
    u64 throws, reviewed_at, watched_at, flushed_at, timed_at, shortcut_from;
    u64 begun_at; /* by the wall clock */
    u64 outsiders_due;
    bool has_suspects;
    struct twin_reading *twin;
    pid_t twin_pid; /* as perfloom sees it */
};

static inline const struct process_files *recorded_files(const struct recorded_space *space)
{
    return &space->view.files;
}

static inline u64 recorded_pc(const struct recorded_thread *thread)
{
    return registers_pc(&thread->registers);
}

static inline struct error *recorded_set_registers(const struct recorded_thread *thread)
{
    return tracee_set_registers(thread->tracee, &thread->registers);
}

static inline bool recorded_holds_turn(const struct recorded_thread *thread)
{
    return thread->space->turn->holder == thread;
}

/* Whether no other thread can come to want its turn. */
static inline bool recorded_is_alone(const struct recorded_space *space)
{
    return space->turn == &space->own_turn && space->threads == 1;
}

/* Whether no other thread has had the turn since its call began. */
static inline bool recorded_called_alone(const struct recorded_thread *thread)
{
    return thread->call.handovers == thread->space->turn->handovers;
}

/* Where perfloom's own memory lies in it; empty if nowhere. */
static inline struct memory_range recorded_cache_range(const struct recorded_space *space)
{
    const struct shared_file *file = space->cache ? space->cache->memory.files.items : NULL;
    return file ? (struct memory_range){file->remote, file->size} : (struct memory_range){0};
}

static inline bool recorded_is_programs(const struct recorded_space *space,
                                        const struct proc_mapping *mapping)
{
    struct memory_range own = recorded_cache_range(space);
    return mapping->start - own.address >= own.size && !(mapping->start >> 63);
}

/* Below `bound`. */
static inline u64 recorder_throw(struct recorder *recorder, u64 bound)
{
    return hash_pair(++recorder->throws, recorder->options.seed) % bound;
}
