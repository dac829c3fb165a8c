/* Which bodies a person means by a name. */
#pragma once

#include "report/annotate/bodies.h"

enum search_outcome {
    SEARCH_FOUND,
    SEARCH_AMBIGUOUS, /* the candidates are the functions that the name fits */
    SEARCH_INLINED,   /* they are those into which it was inlined */
    SEARCH_UNKNOWN,   /* they are all functions */
};

/* A function, with the samples of all its versions. */
struct candidate {
    u32 body;
    struct weight self;
};

struct body_search {
    enum search_outcome outcome;
    u32_vec versions;                 /* the bodies of the function that was found */
    VEC(struct candidate) candidates; /* heaviest first */
};

/* `search` starts as all zeros. `modules` narrows the search, unless it is empty. */
MUST_CHECK struct error *body_search_run(struct body_search *search, const struct bodies *bodies,
                                         const char *query, const text_vec *modules);
void body_search_free(struct body_search *search);
