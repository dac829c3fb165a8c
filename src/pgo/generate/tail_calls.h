/* A function that ends in a tail call leaves no frame on the stack. Where the sampled branches show
 * exactly one chain of tail calls between two neighbouring frames, that chain is put back. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"

struct call_edge {
    u32 from; /* a call instruction, or the function that a tail call is in */
    code_offset site;
    u32 to; /* a function */
};
typedef VEC(struct call_edge) call_edge_vec;

/* All zeros knows no calls, and so infers nothing. */
struct tail_calls {
    const struct profiled_binary *binary;
    call_edge_vec calls, jumps;      /* sorted */
    u8_vec is_jumped_to, is_visited; /* for each function */
    struct map searched;             /* (function, goal): see tail_calls.c */
    u32_vec chains;
};

MUST_CHECK struct error *tail_calls_build(struct tail_calls *graph,
                                          const struct profiled_binary *binary,
                                          const struct counters *counters);
void tail_calls_free(struct tail_calls *graph);

/* Appends the jumps that led from the callee of `call` to the function that holds `inner`. */
MUST_CHECK struct error *tail_calls_between(struct tail_calls *graph, code_offset call,
                                            code_offset inner, u32_vec *jumps);
