/* The part of a page's data that holds the instructions and source lines of the hot functions. */
#pragma once

#include "report/annotate/listing.h"

/* Set the first three fields and zero the rest. */
struct page_code {
    enum instruction_syntax syntax;
    struct source_files *sources;
    struct warnings *warnings;
    struct map lines; /* (file, line): those that the page shows */
};

/* Writes a JSON list of the event's hottest bodies. */
MUST_CHECK struct error *page_code_write_bodies(struct page_code *code,
                                                const struct profile *profile, u32 event,
                                                struct output *output);
/* Writes a JSON list of the source files, with only the lines near the code written so far. */
MUST_CHECK struct error *page_code_write_files(struct page_code *code, struct output *output);
void page_code_free(struct page_code *code);
