/* Turns what one thread ran, in the cache or step by step, into counts and chunks of PT packets. */
#pragma once

#include "engine/cache/trace_sink.h"
#include "engine/cache/visit.h"
#include "formats/pt_encoder.h"

/* Set the first four fields, and zero the rest. */
struct trace_log {
    const struct trace_sink *sink;
    struct trace_counts *counts;
    pid_t pid, tid;

    bool is_open;    /* a chunk has been started */
    bool is_enabled; /* a decoder is at `address` */
    u64 address;
    u32 version;
    u64 first_instruction;
    struct pt_encoder encoder;
    struct pt_encoder_room room;
};

/* One instruction, and the version of the code that it was read from. */
struct logged_instruction {
    struct instruction_form form;
    u64 address;
    u32 version;
};

MUST_CHECK struct error *trace_log_path(struct trace_log *log, const struct path *path);
/* It ran, and the thread went on to `next`. */
MUST_CHECK struct error *trace_log_instruction(struct trace_log *log,
                                               const struct logged_instruction *instruction,
                                               u64 next);
/* It entered the kernel. */
MUST_CHECK struct error *trace_log_kernel_entry(struct trace_log *log,
                                                const struct logged_instruction *instruction);
/* It faulted, and nothing follows. */
MUST_CHECK struct error *trace_log_fault(struct trace_log *log,
                                         const struct logged_instruction *instruction);
/* A signal took the thread from one address to its handler. */
MUST_CHECK struct error *trace_log_signal(struct trace_log *log, u64 from, u64 handler);
/* Ends the trace for now, and hands over what is left of it. */
MUST_CHECK struct error *trace_log_flush(struct trace_log *log);
