/* What the doctor found: why JIT code has no name, line or stack, in perfloom or in stock perf. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/output.h"

/* In the order in which they are shown. */
enum fault {
    FAULT_CUT_RECORDING,
    FAULT_LOST_RECORDS,
    FAULT_WRONG_CLOCK,
    FAULT_NO_JIT_FILE,
    FAULT_RUNTIME_OFF,
    FAULT_DUMP_MISSING,
    FAULT_NAMESPACE,
    FAULT_NO_MARKER,
    FAULT_WRONG_NAME,
    FAULT_DUMP_CLOCK,
    FAULT_RAN_BEFORE_RECORD,
    FAULT_REMAPPED,
    FAULT_UNDESCRIBED,
    FAULT_DUMP_OVERWRITTEN,
    FAULT_OTHER_TIME,
    FAULT_DUMP_AND_MAP,
    FAULT_MEMFD_AND_MAP,
    FAULT_NO_LINES,
    FAULT_NO_CALL_GRAPH,
    FAULT_NO_UNWIND,
    FAULT_NO_FRAME_POINTER,
    FAULT_STACK_DEPTH,
    FAULT_STACK_COPY,
    FAULT_STACK_PAGE,
    FAULT_BINARY_MISSING,

    FAULT_BAD_HEADER,
    FAULT_CUT_RECORD,
    FAULT_HOLE,
    FAULT_EMPTY_RECORD,
    FAULT_REPEATED_INDEX,
    FAULT_CODE_PADDED,
    FAULT_RECORD_ORDER,
    FAULT_MOVE_LOSES_UNWIND,
    FAULT_LINE_BIAS,
    FAULT_LINE_ORDER,
    FAULT_LINE_END,
    FAULT_LINE_FILE_NAME,
    FAULT_UNWIND_LAYOUT,
    FAULT_UNWIND_UNMAPPED,
    FAULT_UNWIND_COVERS_NEIGHBOUR,
    FAULT_UNWIND_NO_ROOM,

    FAULT_MAP_BAD_LINE,
    FAULT_MAP_SHORT_NAME,
    FAULT_MAP_LAST_LINE,
    FAULT_MAP_REUSED_ADDRESS,
};

struct finding {
    enum fault fault;
    bool is_note;         /* it costs nothing in perfloom, and is nothing that the user did wrong */
    const char *subject;  /* a file or a process */
    const char *evidence; /* of the first occurrence */
    const char *remedy;   /* the runtime's own, or NULL */
    u64 count;
};

/* All zeros is none. */
struct findings {
    /* The caller sets these for the findings that it goes on to add. */
    bool is_own_recording; /* so what only stock perf would miss is a note */
    const char *remedy;    /* in place of the usual one, or NULL */

    VEC(struct finding) list;
    struct map positions;
    struct arena arena;
};

/* Occurrences of one fault in one subject are counted together. */
MUST_CHECK struct error *findings_add(struct findings *findings, enum fault fault, bool is_note,
                                      const char *subject, const char *evidence_format, ...)
    PRINTF_LIKE(5);
/* Each with its cause, effect, evidence and remedy. Returns how many are more than notes. */
size_t findings_write(struct findings *findings, struct output *output);
void findings_free(struct findings *findings);
