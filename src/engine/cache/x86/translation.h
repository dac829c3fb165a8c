/* Translated code, and the tables that lead back from it to the program.
 *
 * A fragment is a copy of the program's code from one address up to the first branch that is always
 * taken. A thread leaves it by an edge, whose number it logs: that tells the whole way that it went
 * through the fragment. Sites tell, for every address in the cache, what the program's own state is
 * there. A fragment is entered with rcx still saved in the context, where it stays until needed.
 * Fragments and edges are numbered from 1, and last until the translation is freed. */
#pragma once

#include "engine/cache/x86/assembler.h"
#include "engine/cache/x86/instruction_form.h"

enum {
    FRAGMENT_MAX_BYTES = 255,
    FRAGMENT_MAX_INSTRUCTIONS = 64,
    FRAGMENT_MAX_CONDITIONALS = 8,
    FRAGMENT_MAX_CODE = 4096, /* what one can grow to */
};

/* An edge's instructions, branches and calls in one number, of which LOG_HALF can be added up. */
enum { TALLY_BRANCHES_SHIFT = 24, TALLY_CALLS_SHIFT = 44 };

/* What encoding a trace needs comes first. */
struct edge {
    u64 start; /* of its fragment */
    u64 tally;
    u32 version;     /* of the code */
    u8 end;          /* the offset from `start` that follows its last instruction */
    u8 conditionals; /* from `start` on; only the last can have been taken */
    u8 is_conditional;
    u8 kind;       /* an enum branch_kind; BRANCH_NONE if the fragment was only too long */
    u64 to;        /* 0 for an indirect branch */
    u32 link;      /* the place of its jump, or 0 for an indirect branch */
    u32 next_link; /* the next edge with the same `to`: see cache.c */
    u16 popped;
    u8 instructions; /* from `start` on */
    u8 length;       /* of its branch */
    u8 check_steps;  /* that entering its fragment takes */
};

struct fragment {
    u64 start;
    u32 place;
    u32 first_edge;
    u32 next_in_page; /* see cache.c */
    u8 size, edge_count;
    bool
        is_checked; /* it compares the original with what was copied each time that it is entered */
    u64 instruction_ends[4]; /* a bit for each offset from `start` */
};

enum site_kind {
    SITE_BEFORE,        /* before the instruction at `offset` in the fragment `subject` */
    SITE_COPY,          /* the same, and the instructions that follow have their original lengths */
    SITE_ENTRY,         /* before the fragment, and maybe reading the original code */
    SITE_UNLOGGED,      /* has taken the edge `subject` but not logged it; if indirect, to rax */
    SITE_LOGGED,        /* has taken and logged the direct edge `subject` */
    SITE_TARGET_IN_RCX, /* between fragments */
    SITE_TARGET_SAVED,  /* between fragments, going to the context's `target` */
};

enum { SAVED_RAX = 1, SAVED_RCX = 2, SAVED_RDX_R11 = 4, SAVED_SPARE = 8 };

/* Holds from `place` up to the next site. */
struct site {
    u32 place;
    u32 subject;
    u8 kind; /* an enum site_kind */
    u8 offset;
    u8 saved; /* the registers whose values are in the context */
    u8 spare;
};

/* The code that all fragments share: see routines.h. */
struct routines {
    u32 leave, leave_to_rcx, resume, stop, tails;
};

struct translation {
    struct assembler code;
    struct routines routines;
    VEC(struct fragment) fragments;
    VEC(struct edge) edges;
    VEC(struct site) sites; /* by place */
};

/* The instructions of a fragment to be. All are FORM_PLAIN, FORM_LAST or FORM_BRANCH. */
struct fragment_plan {
    u64 start;
    const u8 *bytes;
    u32 version;
    bool is_checked;
    size_t size, count;
    struct instruction_form forms[FRAGMENT_MAX_INSTRUCTIONS];
};

/* Starts an empty or freed translation in `memory`. The routines must come next. */
MUST_CHECK struct error *translation_start(struct translation *translation,
                                           const struct cache_memory *memory);
void translation_free(struct translation *translation);

/* These two need room for FRAGMENT_MAX_CODE bytes. */

/* The fragment becomes the last one. Its edges are unlinked. */
MUST_CHECK struct error *translation_add_fragment(struct translation *translation,
                                                  const struct fragment_plan *plan);
/* Code for the lookup table to point to: it passes an indirect branch to `address` on through
 * `link`, which is unlinked, and any other to the place `otherwise`. */
MUST_CHECK struct error *translation_add_landing(struct translation *translation, u64 address,
                                                 u32 otherwise, u32 *place, u32 *link);

/* Where an unlinked edge's jump goes. A landing's goes to the routine `leave`. */
static inline u32 edge_way_out(const struct edge *edge)
{
    return edge->link + 4;
}

/* Starts a site at the next instruction. The caller has reserved it. */
static inline void translation_mark(struct translation *translation, struct site site)
{
    site.place = assembler_place(&translation->code);
    translation->sites.items[translation->sites.count++] = site;
}

/* Whether this processor can run the code that checks a fragment. */
bool translation_is_supported(void);
