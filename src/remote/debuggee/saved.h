/* The process of a saved trace, described as a debugger expects to find a live one. */
#pragma once

#include "history/decode/history.h"

struct saved_module {
    struct history_module mapped;
    u64 entry, dynamic, header_table; /* addresses in the process; 0 if there is none */
    u64 header_count;
    const char *interpreter; /* or NULL */
    bool is_program;
};

struct saved {
    struct history *history;
    struct history_thread *main_thread; /* its process is the one that is served */
    VEC(struct saved_module) modules;
    const struct saved_module *program;
};

MUST_CHECK struct error *saved_open(const char *path, struct warnings *warnings,
                                    struct saved **saved);
void saved_close(struct saved *saved);
DEFINE_OWNED(saved, saved_close);

/* As much of the auxiliary vector as tells where the program was loaded. */
void saved_write_auxv(const struct saved *saved, struct output *output);
/* LLDB asks for the libraries only once it has read the dynamic linker's `struct r_debug`. A
 * pointer to a stand-in lies here, where no program has memory. Reading returns how much it got. */
#define SAVED_LINKER_ADDRESS UINT64_C(0xffffa00000000000)
size_t saved_read_linker_state(u64 address, void *buffer, size_t size);
/* A library-list-svr4 document. */
void saved_write_libraries(const struct saved *saved, struct output *xml);
