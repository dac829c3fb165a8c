/* Flags in LLVM's spellings: one dash or two, `--flag value` or `--flag=value`, and `=0` or
 * `=false` to switch one off. A repeated flag keeps its last value, unless it is a list. */
#pragma once

#include "base/arena.h"
#include "cli/command.h"

enum llvm_flag_kind {
    LLVM_SWITCH,   /* bool */
    LLVM_TRISTATE, /* an int that becomes 0 or 1 */
    LLVM_TEXT,     /* const char * */
    LLVM_LIST,     /* text_vec; commas separate items, unless the whole names a file */
    LLVM_INTEGER,  /* i64, from `lowest` to `highest` */
    LLVM_REAL,     /* double */
    LLVM_CHOICE,   /* int: the position in `argument`, which reads "a|b|c" */
    LLVM_HEADING,  /* only a line of --help */
};

/* A table ends with a row of zeros. */
struct llvm_flag {
    const char *name; /* "name" or "name|alias" */
    enum llvm_flag_kind kind;
    void *value;
    const char *argument;
    const char *help; /* NULL hides it */
    i64 lowest, highest;
};

/* List items are allocated in `arena`. --help and --version set `is_done`. */
MUST_CHECK struct error *llvm_flags_parse(struct invocation *invocation,
                                          const struct llvm_flag *flags, struct arena *arena,
                                          bool *is_done);
/* As the value of an LLVM_INTEGER is read. `name` is for the message. */
MUST_CHECK struct error *llvm_flags_integer(const char *name, const char *text, i64 lowest,
                                            i64 highest, i64 *value);
