/* libperfloom-jit: tells profilers about generated code, through a perf map, a jitdump or both.
 * docs/guides/add-to-your-jit.md is the guide, and docs/jit-library.md has the details.
 *
 * Every call that can fail returns 0 or an errno value, and fills `error` unless that is NULL.
 * None prints, exits or keeps a pointer that it was given. A NULL handle means "off": each call
 * then succeeds at once, so `if (jit)` around building a description is the whole cost.
 *
 * A struct that starts with `struct_size` may grow. Zero it and set that field to its sizeof. The
 * other structs never change. */
#ifndef PERFLOOM_JIT_H
#define PERFLOOM_JIT_H

#include <stddef.h>
#include <stdint.h>

#if defined(PERFLOOM_BUILDING_SHARED) && defined(__GNUC__)
#define PERFLOOM_API __attribute__((visibility("default")))
#else
#define PERFLOOM_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

struct perfloom_error {
    int code;          /* the errno value that the call returned */
    char message[508]; /* one line: what failed, why, and where known the remedy */
};

/* ---- Opening ---- */

struct perfloom_jit;

enum perfloom_jit_output {
    PERFLOOM_JIT_OFF = 0,
    PERFLOOM_JIT_MAP = 1,  /* /tmp/perf-PID.map: names only */
    PERFLOOM_JIT_DUMP = 2, /* jit-PID.dump: everything */
    PERFLOOM_JIT_BOTH = 3,
    /* As PERFLOOM_JIT says: "map", "dump", "both" or "off". Off when it is unset or empty, and in
     * a set-user-ID program. */
    PERFLOOM_JIT_FROM_ENVIRONMENT = 4
};

struct perfloom_jit_options {
    size_t struct_size;
    uint32_t output; /* an enum perfloom_jit_output */
    /* 0, unless you are a tool that describes another process's code from outside. */
    uint32_t pid;
    /* Where the dump goes. NULL: $JITDUMPDIR, or else /tmp/perfloom-UID. */
    const char *directory;
};

/* Sets `*jit` to a handle, or to NULL when off and on failure. NULL `options` mean off.
 * A handle serves any number of threads. All handles of a process share its files, even across
 * copies of this library. In a forked child a handle starts the child's own files on first use. */
PERFLOOM_API int perfloom_jit_open(const struct perfloom_jit_options *options,
                                   struct perfloom_jit **jit, struct perfloom_error *error);

/* The files stay, and the functions stay loaded. No other call may be using the handle. Nothing is
 * lost if this is never called. */
PERFLOOM_API void perfloom_jit_close(struct perfloom_jit *jit);

/* ---- Starting while the host runs ---- */

/* Gives a handle that is off until it is started, so that it can be handed round beforehand. */
PERFLOOM_API int perfloom_jit_open_idle(struct perfloom_jit **jit, struct perfloom_error *error);

/* Turns an idle handle on, as perfloom_jit_open() would, while other threads may be using it.
 * Then load the code that you already have, with `existed_since`. Options that mean off leave it
 * idle. A handle that is on already gives EALREADY. */
PERFLOOM_API int perfloom_jit_start(struct perfloom_jit *jit,
                                    const struct perfloom_jit_options *options,
                                    struct perfloom_error *error);

/* 0 for NULL and for an idle handle, which need no descriptions. It costs one load from memory. */
PERFLOOM_API int perfloom_jit_is_on(const struct perfloom_jit *jit);

/* ---- Describing a function ---- */

/* Holds from `offset`, counted from the function's first byte, up to the next line's. */
struct perfloom_jit_line {
    uint32_t offset;
    uint32_t line;   /* from 1; 0 for code that has no line */
    uint32_t column; /* from 1; 0 when unknown */
    uint32_t frame;  /* whose line it is: 0 for the function's own, N for inlines[N - 1] */
    const char *file;
};

/* One call that was inlined. */
struct perfloom_jit_inline {
    const char *name;      /* of the callee */
    const char *call_file; /* where the caller calls it */
    uint32_t call_line;
    uint32_t call_column;
    uint32_t caller;   /* 0 for the function itself, or N for an earlier inlines[N - 1] */
    uint32_t reserved; /* 0 */
};

/* The frame address is the value that the stack pointer had in the caller, before the call. */
enum perfloom_jit_step_kind {
    PERFLOOM_JIT_FRAME_AT = 1, /* the frame address is `reg` + `value` */
    PERFLOOM_JIT_SAVED_AT = 2, /* the caller's `reg` lies at the frame address + `value` */
    PERFLOOM_JIT_RESTORED = 3  /* `reg` holds the caller's value again */
};

/* DWARF's register numbers. AArch64's xN is N. */
enum perfloom_jit_register {
    PERFLOOM_JIT_X86_64_RBX = 3,
    PERFLOOM_JIT_X86_64_RBP = 6,
    PERFLOOM_JIT_X86_64_RSP = 7,
    PERFLOOM_JIT_X86_64_R12 = 12,
    PERFLOOM_JIT_X86_64_R13 = 13,
    PERFLOOM_JIT_X86_64_R14 = 14,
    PERFLOOM_JIT_X86_64_R15 = 15,
    PERFLOOM_JIT_AARCH64_FP = 29,
    PERFLOOM_JIT_AARCH64_LR = 30,
    PERFLOOM_JIT_AARCH64_SP = 31
};

/* A change of the stack frame. It holds from `offset`, the end of the instruction that makes it.
 * Before the first step the frame is as a call leaves it. */
struct perfloom_jit_step {
    uint32_t offset;
    uint16_t kind; /* an enum perfloom_jit_step_kind */
    uint16_t reg;
    int32_t value; /* for PERFLOOM_JIT_SAVED_AT, a multiple of 4 */
};

/* For `existed_since`. */
enum perfloom_jit_time {
    PERFLOOM_JIT_NOW = 0,
    PERFLOOM_JIT_EARLIER = 1 /* nobody knows when */
};

/* Only the name and the code are needed. Lines and steps come in ascending order of offset. */
struct perfloom_jit_function {
    size_t struct_size;
    const char *name;
    const void *code; /* its final bytes, which are copied */
    size_t code_size;
    uint64_t address; /* where it runs; 0 means at `code` */

    const struct perfloom_jit_line *lines;
    size_t line_count;
    const struct perfloom_jit_inline *inlines;
    size_t inline_count;

    /* How to unwind it: either steps (x86-64 and AArch64)... */
    const struct perfloom_jit_step *steps;
    size_t step_count;
    /* ...or an .eh_frame, from which the entries that cover the code are taken. Its relative
     * pointers assume that it lies at `eh_frame_address`; 0 means at `eh_frame`. */
    const void *eh_frame;
    size_t eh_frame_size;
    uint64_t eh_frame_address;
    /* How many bytes after the code hold no other code while this function lives. They are never
     * touched. Stock perf unwinds the function only if this is at least
     * perfloom_jit_room_needed(); perfloom always does. */
    size_t room_after;

    /* The compiler or level that made it, such as "baseline" or "2", with no brackets; or NULL.
     * Every profiler shows it, as "NAME [tier TIER]". */
    const char *tier;
    /* For a further piece of a function, such as its cold part: any address in a piece that is
     * loaded already. Give each piece the function's name and tier. Otherwise 0. */
    uint64_t piece_of;
    /* For code that was there before it is described: since when it has been at this address, in
     * nanoseconds of CLOCK_MONOTONIC, or an enum perfloom_jit_time. */
    uint64_t existed_since;
};

/* Announces a function, which replaces whatever was at its addresses. Call it after the last change
 * of the code's page protection and before the code first runs. A description that breaks a rule
 * above gives EINVAL and a full disk ENOSPC; the handle stays usable. */
PERFLOOM_API int perfloom_jit_load(struct perfloom_jit *jit,
                                   const struct perfloom_jit_function *function,
                                   struct perfloom_error *error);

/* The function that was at `old_address` is now as `function` says. If you no longer have its
 * lines or unwind information, leave them out: perfloom keeps the old ones, stock perf does not.
 * Its size stays the same; for code that grows or shrinks, unload and load instead. */
PERFLOOM_API int perfloom_jit_move(struct perfloom_jit *jit, uint64_t old_address,
                                   const struct perfloom_jit_function *function,
                                   struct perfloom_error *error);

/* The range no longer holds code. It may cover any number of functions. */
PERFLOOM_API int perfloom_jit_unload(struct perfloom_jit *jit, uint64_t address, uint64_t size,
                                     struct perfloom_error *error);

/* The `size` bytes at `address`, which lie in one loaded function, have become `code`; NULL means
 * those at `address`. The function keeps its name, lines and unwind information. */
PERFLOOM_API int perfloom_jit_patch(struct perfloom_jit *jit, uint64_t address, const void *code,
                                    size_t size, struct perfloom_error *error);

/* Notes that a function's code was given up for a lower tier just now. `address` is where it was
 * left, or else its start. `reason` may be NULL. The code stays loaded. */
PERFLOOM_API int perfloom_jit_deoptimize(struct perfloom_jit *jit, uint64_t address,
                                         const char *reason, struct perfloom_error *error);

/* The `room_after` that stock perf needs; 0 without valid unwind information. For steps it depends
 * only on them and on `code_size`, so it can be asked before the code is placed. */
PERFLOOM_API size_t perfloom_jit_room_needed(const struct perfloom_jit_function *function);

/* ---- Code that runs in another process ---- */

/* Gives a handle that collects the calls above in memory, for one thread at a time.
 * It works on any system. Close it like any other. */
PERFLOOM_API int perfloom_jit_batch_open(struct perfloom_jit **batch, struct perfloom_error *error);

/* What a batch holds so far, in a versioned form that is to be sent to the process that runs the
 * code. It lasts until the next call on the handle. NULL and 0 for any other handle. */
PERFLOOM_API const void *perfloom_jit_batch_bytes(const struct perfloom_jit *batch, size_t *size);

/* Makes a batch's calls on `jit`, now and as this thread. A malformed batch gives EINVAL, one of a
 * later version ENOTSUP, and nothing of either is applied. No address in it is ever read. */
PERFLOOM_API int perfloom_jit_batch_apply(struct perfloom_jit *jit, const void *bytes, size_t size,
                                          struct perfloom_error *error);

#ifdef __cplusplus
}
#endif

#endif
