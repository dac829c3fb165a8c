/* Adds up samples by address, without DWARF. Each thread has its own collector. */
#pragma once

#include "formats/script_parser.h"
#include "pgo/model/tally.h"
#include "pgo/samples/load_map.h"

/* The first sample of an input that has branch records decides its kind. */
enum input_kind { INPUT_UNDECIDED, INPUT_BRANCHES, INPUT_HYBRID };

/* What became of a sample. Of several outcomes for several binaries, the first listed counts. */
enum sample_fate {
    SAMPLE_USED,
    SAMPLE_IN_PROLOGUE,
    SAMPLE_ELSEWHERE,
    SAMPLE_WITHOUT_STACK,
    SAMPLE_WITHOUT_BRANCHES,
    SAMPLE_OF_OTHER_PROCESS,
    SAMPLE_OF_OTHER_EVENT,
    SAMPLE_FATE_COUNT,
};

struct sample_counts {
    u64 fates[SAMPLE_FATE_COUNT];         /* of samples with branch records or of other events */
    u64 address_fates[SAMPLE_FATE_COUNT]; /* of the others */
    u64 ranges, invalid_ranges, cut_stacks;
    u64 full_stacks;      /* of SCRIPT_MAX_FRAMES, which may have had more */
    u64 stacks_in_binary; /* used samples whose stack has a frame in a binary */
};

/* What a key's `detail` means in `in_contexts`. */
enum { TALLIED_RANGE, TALLIED_BRANCH };

/* What one collector has found in one binary. */
struct collected {
    struct tally addresses;   /* samples without branch records: `from` */
    struct tally branches;    /* `detail` is where the run of code from `to` ended, or EXTERNAL */
    struct tally in_contexts; /* `context` is a path of `callers` */
    struct tally returns;     /* of exact counts, which know only `to` */
    /* The used samples, unweighted. Each counts once, in the first binary that it is in: `from` is
     * the source of its newest branch there, and `detail` says whether it has branch records. */
    struct tally samples;
    struct path_trie callers; /* of call instructions, outermost first */
    struct map bad_returns;   /* the frames at which stacks were cut */
};

struct collector {
    const struct profgen_settings *settings;
    struct binary_list binaries;
    struct load_map loads;
    enum input_kind kind;
    u64 input_weight;
    struct collected *collected; /* for each binary */
    struct sample_counts counts;

    struct script_sample sample; /* the caller fills it */
    struct offset_pair {
        code_offset from, to;
    } branches[SCRIPT_MAX_BRANCHES];
    struct caller {
        code_offset call;
        u32 context; /* of the code that it called */
    } stack[SCRIPT_MAX_FRAMES + SCRIPT_MAX_BRANCHES + 1];
    code_offset frames[SCRIPT_MAX_FRAMES];
};

MUST_CHECK struct error *collector_create(const struct profgen_settings *settings,
                                          struct binary_list binaries,
                                          struct collector **collector);
void collector_destroy(struct collector *collector);
void collected_free(struct collected *collected);

/* Forgets the processes and the kind of the input before. */
void collector_start_input(struct collector *collector, bool assumes_link_address, u64 weight);
/* Adds `collector->sample`, taken in `process`, which may be NULL. The first hybrid sample
 * describes the binaries, so no other thread may be running then. */
MUST_CHECK struct error *collector_add(struct collector *collector,
                                       const struct process_loads *process);
/* Only counts what became of `collector->sample`. */
void collector_note(struct collector *collector, enum sample_fate fate);
