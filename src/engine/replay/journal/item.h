/* What a recording with values is made of: one sequence of items for all its processes. Only an
 * arrival has a thread run. Every other item is something that the kernel or chance did to the
 * thread or address space that was named last, so a replay needs to know nothing of system calls.
 * docs/replay.md describes the stored form. */
#pragma once

#include "base/cursor.h"
#include "base/output.h"

enum { JOURNAL_VERSION = 1, ITEM_FIELDS = 6, ITEM_BYTES_MAX = 2 << 20, JOURNAL_PAGE = 4096 };
/* An object is a file or shared memory that was mapped. Their numbers and sizes stay below these.
 */
#define OBJECTS_MAX (UINT64_C(1) << 20)
#define OBJECT_SIZE_MAX (UINT64_C(1) << 42)

/* Stored numbers: never reuse one. Spaces, threads and objects are numbered from 1. */
enum item_kind {
    ITEM_START = 1, /* the bytes name the processor */
    ITEM_SPACE = 2, /* a new one: a copy of `parent`, or else empty */
    ITEM_IN_SPACE = 3,
    ITEM_SPACE_END = 4,
    ITEM_THREAD = 5, /* a new one in the space; the bytes are its name */
    ITEM_THREAD_END = 6,
    ITEM_CALLS = 7, /* what the thread of the next arrival logs on its way: see call_log.h */
    ITEM_ARRIVAL = 8,
    ITEM_REGISTERS = 9, /* the bytes are the values of those in the mask */
    ITEM_VECTORS = 10,  /* the bytes are the processor's extended state */
    ITEM_STEP = 11,     /* the thread runs one instruction in place */
    ITEM_SIGNAL = 12,   /* it takes one; what that does follows */
    ITEM_MEMORY = 13,
    ITEM_CODE = 14, /* the same, written whatever the protection */
    ITEM_MAP = 15,
    ITEM_UNMAP = 16,
    ITEM_PROTECT = 17,
    ITEM_REMAP = 18,
    ITEM_ADVISE = 19,
    ITEM_OBJECT = 20, /* the bytes are its path */
    ITEM_CONTENT = 21,
    ITEM_HOLE = 22,
    ITEM_OUTPUT = 23, /* of the memory that it names, or else of its bytes */
    ITEM_CHECK = 24,
    ITEM_NOTE = 25,     /* the bytes say what could not be recorded */
    ITEM_END = 26,      /* 1 more than the command's status, as from waitpid(); or 0 */
    ITEM_TIME = 27,     /* all before it had happened by then, in nanoseconds of CLOCK_MONOTONIC */
    ITEM_SHORTCUT = 28, /* see journal_find_shortcuts() */
    ITEM_SHORTCUT_END = 29,
    ITEM_AUXV = 30, /* the bytes are the auxiliary vector of the space's program */
    ITEM_NAME = 31, /* the bytes are the thread's new name */
    ITEM_KINDS,
};

/* Stored bits. */
enum {
    ARRIVES_BETWEEN = 1 << 0,   /* where nothing would stop a thread that has no tick left */
    ARRIVES_REPEATING = 1 << 1, /* in a string instruction, with `repeats` to go */
};
enum {
    SIGNAL_IS_FAULT = 1 << 0, /* the thread's own instruction raised it */
    SIGNAL_IS_FATAL = 1 << 1,
};
enum { MAPS_SHARED = 1 << 0, MAPS_GROWING_DOWN = 1 << 1 };
enum thread_origin { ORIGIN_FOUND, ORIGIN_SPAWNED, ORIGIN_EXEC };
enum thread_fate { FATE_EXITED, FATE_EXEC, FATE_LEFT };

struct item {
    enum item_kind kind;
    /* Each view has all the fields: an initializer zeroes the rest of a struct, not of a union. */
    union {
        u64 fields[ITEM_FIELDS];
        struct {
            u64 number; /* a space, an object, a mask, an address or an exit status */
            u64 unused[5];
        };
        struct {
            u64 version;
            u64 arrivals;  /* that came before, and were not kept */
            u64 wall_time; /* what CLOCK_REALTIME is ahead of CLOCK_MONOTONIC */
            u64 unused[3];
        } start;
        struct {
            u64 now;
            u64 ends_wait; /* the thread has not run since it last arrived */
            u64 unused[4];
        } time;
        struct {
            u64 number, code, address; /* as in siginfo_t; the address only for a fault */
            u64 flags;
            u64 unused[2];
        } signal;
        struct {
            u64 arrivals; /* that come before it, counting the start's */
            u64 thread, pid, signal, flags;
            u64 unused[1];
        } shortcut;
        struct {
            u64 number, parent;
            u64 unused[4];
        } space;
        struct {
            u64 number, pid, tid, clock;
            u64 origin, parent; /* a thread's number, or 0 */
        } thread;
        struct {
            u64 thread, fate, status; /* as from waitpid() */
            u64 unused[3];
        } end;
        struct {
            u64 thread, ticks; /* since its last arrival */
            u64 address, repeats, flags, sum;
        } arrival;
        struct {
            u64 address, size;
            u64 value; /* a protection, an advice or a sum */
            u64 flags; /* or for output, 1 or 2 */
            u64 object, offset;
        } range;
        struct {
            u64 address, size, new_address, new_size, keeps_old;
            u64 unused[1];
        } remap;
        struct {
            u64 object, offset, size;
            u64 unused[3];
        } content;
    };
    struct bytes bytes;
};

#define IS_WHOLE(view) (sizeof(struct item){0}.view == ITEM_FIELDS * sizeof(u64))
_Static_assert(IS_WHOLE(start) && IS_WHOLE(time) && IS_WHOLE(signal) && IS_WHOLE(shortcut) &&
                   IS_WHOLE(space) && IS_WHOLE(thread) && IS_WHOLE(end) && IS_WHOLE(arrival) &&
                   IS_WHOLE(range) && IS_WHOLE(remap) && IS_WHOLE(content),
               "a view of an item is short");
#undef IS_WHOLE

void item_write(struct output *output, const struct item *item);

enum item_reading {
    READ_ITEM,
    READ_NOTHING, /* one of a later kind, which may be passed over */
    READ_NOVELTY, /* one that may not */
    READ_DAMAGE,
};
/* Fields that it lacks are 0, and those of a later perfloom are passed over. */
enum item_reading item_read(struct cursor *cursor, struct item *item);
